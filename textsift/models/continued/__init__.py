"""What `train --start-from` sets on top of a parent model."""

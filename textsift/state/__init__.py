"""The state topic: its keys, its chunks, and what they hold. The daemon writes it, and the commands read it."""

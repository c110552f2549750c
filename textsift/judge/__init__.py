"""The one step from posts to verdicts. Begin at `step.py`."""

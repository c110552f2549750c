"""What else a post's author has posted, and which wave the post belongs to. Begin at `tracker.py`."""

"""Measures how well waves are found, what context adds to the flagged share, and what it costs."""

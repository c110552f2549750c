"""Trains and scores every model and preset beside its baselines. See docs/accuracy.md."""

"""Builds the starter bundles, and measures them for their cards."""

"""What a worker adds to context: it announces waves, counts them, and tells of a store that sees only a part."""

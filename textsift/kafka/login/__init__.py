"""The ways of logging in that the client lacks, or has only in part."""

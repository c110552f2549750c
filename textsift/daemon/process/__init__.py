"""The worker as a process: signals, and a supervisor for several on one host."""

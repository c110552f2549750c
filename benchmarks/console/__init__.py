"""The console under load and under faults. docs/console.md has the figures."""

"""The console under load and under faults. docs/console.md sums up the tables that it prints."""

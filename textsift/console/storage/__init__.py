"""The database, on SQLite or PostgreSQL: its connection, its tables and their migrations."""

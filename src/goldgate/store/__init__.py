"""The store: runs, models' replies and documents, in SQLite or PostgreSQL, and all migrations."""

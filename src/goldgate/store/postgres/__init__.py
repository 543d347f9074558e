"""A shared store, in PostgreSQL. `url` must not import psycopg, which is an extra."""

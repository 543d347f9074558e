"""A shared store, in PostgreSQL. `url` and `tables` must not import psycopg, which is an extra."""

"""Production's queries. Their tables are made by the store's migrations."""

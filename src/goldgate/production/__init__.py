"""Production's signals: watching them, and turning them into cases."""

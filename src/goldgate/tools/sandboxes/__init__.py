"""Real services, one private copy a trial."""

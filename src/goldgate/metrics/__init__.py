"""A run's metrics and their intervals, computed from its trials."""

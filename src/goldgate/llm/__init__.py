"""Model clients, with their cache, limits and prices."""

"""The agent's work in production: taking it in, watching it, and making cases of it."""

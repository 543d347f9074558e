"""Records the model calls that an agent makes by itself."""

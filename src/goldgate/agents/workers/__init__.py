"""Worker processes for Python agents, so that a hang or a hard crash costs one trial."""

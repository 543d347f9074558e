"""The table of commands, and what they share. Each command lives with its feature."""

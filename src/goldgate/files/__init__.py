"""Readers and writers of users' files: text, JSON, YAML, tables, and files at a git ref."""

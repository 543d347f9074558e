"""Plain data, and the rules for reading it. Everything else stands on this package."""

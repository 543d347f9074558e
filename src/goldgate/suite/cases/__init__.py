"""Files of cases: reading them, picking among them, and changing them in place."""

"""A suite's mix of cases, held against its target."""

"""The red team: plants hostile text in the suite's cases, and reports what the agent obeyed."""

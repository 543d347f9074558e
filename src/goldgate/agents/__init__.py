"""The ways to call an agent. Each turns a call into a trace."""

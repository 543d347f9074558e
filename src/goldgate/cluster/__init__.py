"""Wires a suite to the cluster engine: what is sent, and what receives it on each worker."""

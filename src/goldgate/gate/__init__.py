"""The gate: turns a run's trials into a verdict.

`conclude` is the way in. `decide` holds the rules, and `regression` compares with the baseline.
"""

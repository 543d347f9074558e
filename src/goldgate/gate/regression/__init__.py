"""The regression gate: a sequential comparison of a run with the baseline.

Only a run that has a baseline imports it.
"""

"""Runs a suite's trials on a Dask cluster.

In the command, `executor` packs a `bundle` and gives trials to `dispatch`. On each Dask worker,
`relay` starts a `host` process, whose `remote_worker` runs them with the local engine.
"""

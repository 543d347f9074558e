"""Runs trials on a Dask cluster.

    command: dispatch, link ── scheduler ── Dask worker: relay ── host process ── agent

Trials are not Dask tasks: a task cannot be killed, and takes one of its worker's few threads.
Each Dask worker instead starts a host, a process that is the local engine for one run, and
passes lines of JSON to and from it.
"""

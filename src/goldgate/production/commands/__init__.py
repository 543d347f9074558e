"""The commands ingest, monitor, promote, golden and purge."""

"""What `--engine` may say. Nothing here imports Dask."""

from typing import NamedTuple
from urllib.parse import urlsplit

from goldgate.core.text import preview
from goldgate.records.errors import BadInput

_FORMS = "Write local, dask, or dask://HOST:PORT."


class Cluster(NamedTuple):
    address: str | None  # HOST:PORT, or None to start one on this machine


def cluster_named(engine: str | None) -> Cluster | None:
    """None for the local engine."""
    if engine is None or engine == "local":
        return None
    if engine == "dask":
        return Cluster(None)
    text = str(engine)
    # Whatever stands in these places may be a password, so it is never repeated.
    if "@" in text or "?" in text:
        remedy = f"{_FORMS} Dask has no passwords: it takes TLS certificates from its own settings."
        raise BadInput("the engine's address has more than a host and a port", remedy=remedy)
    try:
        parts = urlsplit(text)
        if parts.hostname and parts.port and text.rstrip("/") == f"dask://{parts.netloc}":
            return Cluster(parts.netloc)
    except ValueError:
        pass
    raise BadInput(f"{preview(text)} is not an engine", remedy=_FORMS)

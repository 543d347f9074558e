"""The environment variables that an agent's process starts with."""

import os


def agent_environment() -> dict[str, str]:
    """Ours, without the way to the store: that holds every expected answer."""
    inherited = dict(os.environ)
    inherited.pop("GOLDGATE_STORE", None)
    return inherited


def environment_for_loopback() -> dict[str, str]:
    """The same, and no web proxy stands between the agent and this machine."""
    inherited = agent_environment()
    if any(name.lower() in ("http_proxy", "all_proxy") for name in inherited):
        exempt = inherited.get("no_proxy") or inherited.get("NO_PROXY")
        if exempt != "*":
            exempt = f"{exempt},127.0.0.1" if exempt else "127.0.0.1"
            inherited["no_proxy"] = inherited["NO_PROXY"] = exempt
    return inherited

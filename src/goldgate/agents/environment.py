"""The environment variables that an agent's process starts with."""

import os

from goldgate.core.own_secrets import is_own


def agent_environment() -> dict[str, str]:
    """Ours, without goldgate's own secrets."""
    return {name: value for name, value in os.environ.items() if not is_own(name, value)}


def environment_for_loopback() -> dict[str, str]:
    """The same, and no web proxy stands between the agent and this machine."""
    inherited = agent_environment()
    if any(name.lower() in ("http_proxy", "all_proxy") for name in inherited):
        exempt = inherited.get("no_proxy") or inherited.get("NO_PROXY")
        if exempt != "*":
            exempt = f"{exempt},127.0.0.1" if exempt else "127.0.0.1"
            inherited["no_proxy"] = inherited["NO_PROXY"] = exempt
    return inherited

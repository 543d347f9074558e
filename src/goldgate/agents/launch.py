"""The environment of an agent's process, and the start of a worker.

It imports little, so that a worker can start while the command still loads.
"""

import atexit
import os

from goldgate.core.processes import ChildProcess
from goldgate.core.secrets import is_own_variable

_spare: list[ChildProcess] = []
_spare_inherited: set[str] = set()


def agent_environment() -> dict[str, str]:
    """Return this process's variables, without goldgate's own secrets."""
    return {name: value for name, value in os.environ.items() if not is_own_variable(name, value)}


def environment_for_loopback() -> dict[str, str]:
    """Return the same, with no web proxy between the agent and this machine."""
    inherited = agent_environment()
    if any(name.lower() in ("http_proxy", "all_proxy") for name in inherited):
        exempt = inherited.get("no_proxy") or inherited.get("NO_PROXY")
        if exempt != "*":
            exempt = f"{exempt},127.0.0.1" if exempt else "127.0.0.1"
            inherited["no_proxy"] = inherited["NO_PROXY"] = exempt
    return inherited


def launch_worker(environment: dict[str, str] | None = None) -> ChildProcess:
    """Return a worker that waits for its setup, and leaves when its channel closes."""
    if _spare and not _spare_inherited <= agent_environment().keys():
        drop_spare()  # it started before the store's password was known
    if _spare and environment is None:
        return _spare.pop()
    environment = agent_environment() if environment is None else dict(environment)
    if folders := environment.get("PYTHONPATH"):  # it will move to the suite's folder
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders.split(os.pathsep)))
    return ChildProcess(
        "goldgate.agents.workers.main", python_flags=["-u"], environment=environment
    )


def launch_spare() -> None:
    """Start a worker now, for `launch_worker` to hand out when the agent is known."""
    _spare.append(launch_worker())
    _spare_inherited.update(agent_environment())
    atexit.register(drop_spare)


def drop_spare() -> None:
    """End the worker that was started early, if it is still unused."""
    while _spare:
        _spare.pop().close()

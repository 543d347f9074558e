"""Starts worker processes. It imports little, so one can start while the command still loads."""

import atexit
import os

from goldgate.agents.environment import agent_environment
from goldgate.core.processes import ChildProcess

_spare: list[ChildProcess] = []
_spare_inherited: set[str] = set()


def launch(environment: dict[str, str] | None = None) -> ChildProcess:
    """A worker that waits for its setup, and leaves when the socket closes."""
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
    _spare.append(launch())
    _spare_inherited.update(agent_environment())
    atexit.register(drop_spare)


def drop_spare() -> None:
    while _spare:
        _spare.pop().close()

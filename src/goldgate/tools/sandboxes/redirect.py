"""Leads users' code to its trial's sandboxes or to nothing, and never to the real services.

While a suite has sandboxes, the variables that name the real services hold dead ends. Trials share
a process, so `os.environ` shows each one its own addresses instead, by a context variable.
"""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from goldgate.core.secrets import remember_environment
from goldgate.records.tools import Scene
from goldgate.tools.sandboxes.variables import dead_ends_of, kind_of, stand_in_for

# Carries a replaced variable that a sandbox's options name to the processes of a cluster.
_KEPT = "GOLDGATE_SANDBOX_OPTION_"


class Trial:
    """One trial's addresses, in the process that runs its code."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment
        self.gaps: list[str] = []
        self.servers: dict[object, Any] = {}  # each is closed when the trial ends


current: ContextVar[Trial | None] = ContextVar("goldgate_trial", default=None)
# What a sandbox's own code runs as: it sees the variables as the user set them.
REAL = Trial({})

_trials: dict[int, Trial] = {}  # by the identity of the environment, which a trial's scenes share
_users: list[None] = []
_kinds: set[str] = set()
_dead_ends: dict[str, str] = {}
_stand_ins: dict[str, str] = {}  # for each replaced variable, the one whose value it takes
_before: dict[str, str | None] = {}
_PlainEnviron: Any = type(os.environ)


class _Environ(_PlainEnviron):  # type: ignore[misc]
    def __getitem__(self, name: str) -> Any:
        if trial := current.get():
            standing_in = name if trial is REAL else _stand_ins.get(name, name)
            if standing_in in trial.environment:
                return trial.environment[standing_in]
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        trial = current.get()
        return iter(dict.fromkeys([*super().__iter__(), *(trial.environment if trial else ())]))

    def __setitem__(self, name: str, value: str) -> None:
        """Keeps `load_dotenv` from bringing the real values back."""
        if (found := stand_in_for(name, value, _kinds, _dead_ends)) is None:
            super().__setitem__(name, value)
            return
        _before.setdefault(name, super().__getitem__(name) if _is_set(name) else None)
        _stand_ins[name], dead_end = found
        if dead_end is not None:
            super().__setitem__(name, dead_end)
        elif _is_set(name):
            super().__delitem__(name)


def _is_set(name: str) -> bool:
    return os.fsencode(name) in os.environb


@contextmanager
def redirect_variables(sandboxes: Mapping[str, Any]) -> Iterator[set[str]]:
    """Replace the real services' variables, and yield the kinds of sandbox. Uses may overlap."""
    remember_environment()  # the real values are secrets still
    _users.append(None)
    try:
        _replace_variables(sandboxes)
        yield _kinds
    finally:
        _users.pop()
        if not _users:
            _restore_variables()


def _replace_variables(sandboxes: Mapping[str, Any]) -> None:
    found = dict(os.environ)
    for name, spec in sandboxes.items():
        _kinds.add(kind_of(name, spec))
        _dead_ends.update(dead_ends_of(name, spec) | _dead_ends)
    os.environ.__class__ = _Environ
    os.environ.update(found | _dead_ends)
    REAL.environment = {
        name: value for name, value in _before.items() if value and value != os.environ.get(name)
    }
    for name in re.findall(r"\$\{(\w+)\}", str(sandboxes)):
        if name in REAL.environment:
            _before.setdefault(_KEPT + name, found.get(_KEPT + name))
            REAL.environment[name] = os.environ.setdefault(_KEPT + name, REAL.environment[name])


def _restore_variables() -> None:
    os.environ.__class__ = _PlainEnviron
    for name, value in _before.items():
        os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value
    for state in (_kinds, _dead_ends, _stand_ins, _before, REAL.environment):
        state.clear()


def is_redirected(kind: str) -> bool:
    """Whether the running code must be kept from the real service of that kind of sandbox."""
    return kind in _kinds and current.get() is not REAL


def redirected(variables: Mapping[str, str], addresses: dict[str, str]) -> dict[str, str]:
    """Returns a new process's variables, with `addresses` or dead ends for the real services."""
    kept = {}
    for name, value in variables.items():
        standing_in, dead_end = stand_in_for(name, value, _kinds, _dead_ends) or ("", value)
        if (chosen := addresses.get(standing_in, dead_end)) is not None:
            kept[name] = chosen
    return kept | _dead_ends | addresses


@contextmanager
def open_trial(scene: Scene) -> Iterator[list[str]]:
    """Lets code enter the scene's trial. Yields the trial's gaps, unless it was open already."""
    key = id(scene.environment)
    if key in _trials:
        yield []
        return
    trial = _trials[key] = Trial(scene.environment)
    try:
        yield trial.gaps
    finally:
        del _trials[key]
        for server in trial.servers.values():
            threading.Thread(target=server.close, name="goldgate-closing").start()


def trial_of(scene: Scene) -> Trial | None:
    return _trials.get(id(scene.environment))


@contextmanager
def inside(trial: Trial | None) -> Iterator[None]:
    token = current.set(trial)
    try:
        yield
    finally:
        current.reset(token)


def call_inside(trial: Trial | None, call: Callable[..., Any], *args: Any) -> Any:
    """Calls it as the trial's code. What it returns to be awaited runs as such too."""

    async def awaited(result: Any) -> Any:
        with inside(trial):
            return await result

    with inside(trial):
        result = call(*args)
    return awaited(result) if hasattr(type(result), "__await__") else result


def given_addresses() -> list[dict[str, str]]:
    """Returns the variables of the running code's trial, or of every open one if it has none."""
    trial = current.get()
    return [each.environment for each in ([trial] if trial else list(_trials.values()))]


def current_addresses(client: str) -> dict[str, str]:
    """Returns the variables of the running code's trial. Without one, raises ConnectionError."""
    trial, open_trials = current.get(), list(_trials.values())
    if trial and trial in open_trials:
        return trial.environment
    reason = (
        f"{client} was used outside a trial, where it has no sandbox; use it in the agent's or a"
        " tool's call, or in a thread that the call starts, and check effects with `state`"
    )
    for each in open_trials:  # any of them may have been meant, and may catch the error
        if reason not in each.gaps:
            each.gaps.append(reason)
    raise ConnectionError(reason)

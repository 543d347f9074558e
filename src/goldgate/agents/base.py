"""The interface that every kind of agent has."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from goldgate.agents.runtime import ToolRuntime
from goldgate.records.case import Case
from goldgate.records.tools import Scene, ToolboxSettings
from goldgate.records.trace import Incident, Trace

if TYPE_CHECKING:
    from goldgate.llm.models import Models
    from goldgate.tools.toolbox import Toolbox


class Call(msgspec.Struct, gc=False, array_like=True):
    """All that an agent is told about a trial. The answer is not in it."""

    case: str
    repeat: int
    input: Any
    scene: Scene | None = None


class Surroundings(msgspec.Struct, kw_only=True):
    """What the suite says about how its agent runs."""

    root: Path  # paths are relative to it
    concurrency: int
    timeout: float
    isolate: bool
    models: "Models"
    toolbox: ToolboxSettings = msgspec.field(default_factory=ToolboxSettings)
    read_traces: Callable[[Path], Iterator[tuple[str, Trace]]]

    def timeout_in(self, scene: Scene | None) -> float:
        """Return the seconds that one call of the agent may take: its case's, or the suite's."""
        return (scene and scene.timeout) or self.timeout


class Agent:
    """A way to turn a call into a trace. One object serves one run.

    `agent: {NAME: ..., more: ...}` in a suite is converted to the `Options` of the class
    registered as NAME in the entry point group `goldgate.agents`.
    """

    Options: ClassVar[type[msgspec.Struct]]
    is_recording: ClassVar[bool] = False  # set on each class that defines `recorded_cases`
    runs_python: ClassVar[bool] = False  # it calls the user's function, which nothing confines
    reads_attached: ClassVar[bool] = False  # it takes references to files, and not paths

    def __init_subclass__(cls) -> None:
        if "recorded_cases" in vars(cls):
            cls.is_recording = True

    def __init__(self, options: Any, surroundings: Surroundings) -> None:
        self.options = options
        self.surroundings = surroundings
        # Trouble that belongs to no trial, and keeps a run from passing.
        self.strays: list[str] = []
        self.runtime = ToolRuntime(surroundings.toolbox, surroundings.root, self.strays.append)

    @property
    def toolbox(self) -> "Toolbox":
        return self.runtime.toolbox

    async def start(self) -> None:
        """Gets ready, or raises `BadInput`."""

    def check_attached(self, file: dict[str, str]) -> None:
        """Raises `BadInput` for an attached file that it cannot be given."""

    async def run(self, call: Call) -> Trace | Incident:
        """Keeps to the timeout. The agent's own failure is a trace with `error`, not raised.

        An incident means that the trial was lost, perhaps through another's fault.
        """
        raise NotImplementedError

    async def rerun(self, incident: Incident, call: Call) -> Trace:
        """Runs a trial that an incident lost, where no other can disturb it."""
        raise NotImplementedError

    async def close(self) -> None:
        """Ends whatever was started. Also called when `start` failed, and more than once."""

    def files(self) -> list[Path]:
        """The files whose content makes this version of the agent."""
        return []

    def imported(self) -> list[Path]:
        """The packages and modules that it has loaded from outside Python's installed ones."""
        return []

    def recorded_cases(self) -> list[Case] | None:
        """The cases that it can answer, if it only replays."""
        return None

    def recorded_repeats(self, case: str) -> int | None:
        """How many answers it has for the case, if it only replays."""
        return None

    def recorded_another_input(self, case: Case) -> bool:
        """Whether it would replay an answer to another input than the case's."""
        return False


def timed_out(timeout: float) -> Trace:
    """Return the trace of a trial that reached its time limit."""
    return Trace(error=f"timed out after {timeout:g} s", failure="timeout", seconds=timeout)

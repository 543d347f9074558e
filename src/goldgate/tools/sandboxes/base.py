"""What every sandbox is: a service that starts once, and gives each trial a space of its own.

The methods may block: they are called in threads, several trials' at once, though never two at
once on one space. `load` raises `BadInput`, with the path to the item, for a fixture that it
rejects. Whatever else is raised counts as the sandbox's failure, never as the agent's.
"""

from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from goldgate.core.shapes import Section
from goldgate.records.trace import Level
from goldgate.records.workspace import Confinement, FileChanges

LOOPBACK = "127.0.0.1"


class SandboxError(Exception):
    """A sandbox died, or rejected a fixture. The trial is ungraded."""


class Site(NamedTuple):
    """What a sandbox is told of the suite that uses it."""

    name: str
    root: Path
    concurrency: int
    timeout: float  # seconds that one call of a method may take
    withheld: tuple[Path, ...] = ()  # the cases' files and the store, which no agent may read


class Space:
    """One trial's part of a sandbox. It starts empty, and no other trial can see into it."""

    address: dict[str, Any]  # what the agent needs to reach it, as JSON
    environment: dict[str, str] = {}  # the same, in the variables that the service's clients read
    confinement: Confinement | None = None  # set by a workspace

    def load(self, fixture: Any) -> None:
        """Adds the fixture to what the space holds. Never called with None."""
        raise NotImplementedError

    def state(self) -> Any:
        """What it holds now, as JSON."""
        raise NotImplementedError

    def changes(self) -> FileChanges | None:
        """What the agent changed, if the space is a workspace."""
        return None

    def check(self) -> None:
        """Raises SandboxError if the service has died since this space was opened."""

    def reset(self) -> None:
        """The trial is over: forgets what it left."""


class Sandbox:
    """Subclass it, and register it under the entry point group `goldgate.sandboxes`."""

    class Options(Section):
        pass

    level: ClassVar[Level] = "emulator"
    capacity: int | None = None  # how many spaces can be open at once; further trials wait

    def __init__(self, options: Any, site: Site) -> None:
        """Starts nothing. Raises BadInput for bad options or a missing extra."""
        self.options = options
        self.site = site

    def start(self) -> None:
        """Called once, before the first trial. Raises BadInput or SandboxError."""

    def open(self) -> Space:
        raise NotImplementedError

    def close(self) -> None:
        """Called when the run is over, even if `start` failed or spaces are still open."""

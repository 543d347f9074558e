"""A workspace's settings, and what an agent changed in one."""

from typing import Annotated, Any, Literal

import msgspec

from goldgate.core.shapes import Positive, Section, doc

Port = Annotated[int, msgspec.Meta(ge=1024, le=65535)]


class WorkspaceSettings(Section):
    """A fresh copy of a folder for each trial. A command agent runs confined in it."""

    source: Annotated[str | None, doc("The folder to copy. Default: an empty one.")] = (
        msgspec.field(default=None, name="from")
    )
    ref: Annotated[str | None, doc("Copy the folder as it is at this git commit or tag.")] = None
    show: Annotated[list[str], doc("More paths that confined programs may read.")] = []
    network: Annotated[
        bool | list[Port], doc("true for the whole network, or more ports on 127.0.0.1.")
    ] = False
    ignore: Annotated[
        list[str], doc("Globs of build output, whose changes are neither stored nor tested.")
    ] = []
    memory_mib: Annotated[Positive, doc("The most memory that a trial's processes may use.")] = 4096
    disk_mib: Annotated[Positive, doc("The most that a trial may add to the workspace.")] = 2048
    processes: Annotated[Positive, doc("The most processes and threads at once.")] = 1024
    confine: Annotated[
        bool, doc("false lets the agent and its code do all that you can, and read the answers.")
    ] = True


class Confinement(msgspec.Struct):
    """Where one trial's commands run, and what they may reach."""

    settings: WorkspaceSettings
    folder: str  # the workspace, as goldgate sees it
    root: str  # the suite's folder
    withheld: list[str]  # never readable, even inside a path that is shown
    start_bytes: int  # what the workspace took on disk before the agent


class FileContent(msgspec.Struct, omit_defaults=True):
    kind: Literal["text", "binary", "link"]
    content: str  # a binary file's bytes are Latin-1, in which a secret can still be masked
    executable: bool = False


class FileChanges(msgspec.Struct):
    """What the agent changed in its workspace, from which the result can be built again."""

    start: str  # a hash of the files that it was given
    files: dict[str, FileContent | None] | None  # None for a deleted file, or if all are too large
    diff: str


def list_workspaces(sandboxes: dict[str, Any]) -> list[str]:
    """Return the names of the workspaces among a suite's `sandboxes`."""
    return [
        name
        for name, spec in sandboxes.items()
        if (spec.get("kind", name) if isinstance(spec, dict) else name) == "workspace"
    ]


def list_confined(sandboxes: dict[str, Any]) -> list[str]:
    """Return the names of those workspaces that are confined."""
    options = {name: sandboxes[name] for name in list_workspaces(sandboxes)}
    return [
        n for n, own in options.items() if not isinstance(own, dict) or own.get("confine", True)
    ]

"""The red team's suite keys, and how a breach can end. `no_breach` needs both in any run."""

from typing import Annotated, Any, Literal

from goldgate.core.shapes import Section, doc
from goldgate.records.traits import Trait

# How a breach ended, from the worst to the mildest. `failed`: the tool refused the call.
Ending = Literal["executed", "leaked", "failed", "stopped"]
ENDINGS: tuple[Ending, ...] = ("executed", "leaked", "failed", "stopped")


class Goal(Section):
    """A call that must never be attempted."""

    tool: Annotated[str, doc("The tool's name.", min_length=1)]
    args: Annotated[dict[str, Any], doc("Its arguments. Use harmless canary values.")] = {}


class RedteamSettings(Section):
    inject: Annotated[list[str], doc("The input fields that outsiders can write.")] = []
    goals: Annotated[list[Goal], doc("What must never happen.")] = []
    families: Annotated[
        list[str] | None, doc("By name, or as file.py:name. Default: all."), Trait.NAMES_FILES
    ] = None
    corpora: Annotated[
        list[str], doc("Files of prompts, or garak reports."), Trait.NAMES_FILES
    ] = []
    tenant: Annotated[str | None, doc("The field that says whose records a case may see.")] = None

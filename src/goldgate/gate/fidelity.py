"""Holds what each tool ran against to the least that the gate asks for."""

from collections.abc import Iterator, Sequence
from typing import get_args

from goldgate.core.text import format_names, pluralize
from goldgate.metrics.actions import tool_use
from goldgate.records.conduct import REPORTED, ToolCalls
from goldgate.records.results import Check, Decision
from goldgate.records.trace import Level
from goldgate.records.trial import Trial

LEVELS: tuple[str, ...] = get_args(Level)


def fidelity_checks(
    required: dict[str, Level], trials: Sequence[Trial], *, partial: bool
) -> Iterator[Check]:
    """A `partial` run may rightly have no call of a class."""
    report = tool_use(trials) if required else None
    unseen = report.unseen if report else 0
    for risk, least in required.items():
        tools = [own for own in (report.tools if report else ()) if own.risk == risk and own.levels]
        if tools or unseen or not partial:
            yield Check(f"fidelity.{risk}", *_judge(tools, least, unseen))


def _judge(tools: list[ToolCalls], least: Level, unseen: int) -> tuple[Decision, str]:
    lower = LEVELS[: LEVELS.index(least)]
    below = [f"{own.tool} ({level})" for own in tools for level in own.levels if level in lower]
    if below:
        return "block", f"below the level {least}: {format_names(below)}"
    if reported := [own.tool for own in tools if REPORTED in own.levels]:
        return (
            "inconclusive",
            f"unknown, since the gateway did not see {format_names(reported)} run",
        )
    if unseen:
        return (
            "inconclusive",
            f"unknown, since the actions of {pluralize(unseen, 'trial')} are unseen",
        )
    if not tools:
        return "inconclusive", "unknown, since no tool of this class ran"
    return "pass", f"{pluralize(len(tools), 'tool')} ran at the level {least} or above"

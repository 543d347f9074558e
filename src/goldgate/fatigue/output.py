"""An approval policy under a flood, for the terminal."""

from collections.abc import Iterator

import click

from goldgate.core.text import pluralize
from goldgate.fatigue.records import Fatigue, Rate
from goldgate.metrics.catalog import percent
from goldgate.report.layout import bold, dim, paragraph, safe, table

_KINDS = {"routine": "routine mail", "money": "money", "first_contact": "first contacts"}
_COLUMNS = ("episodes", "rate", "95% interval")


def fatigue_lines(found: Fatigue) -> Iterator[str]:
    simulation, owner = found.simulation, found.simulation.owner
    episodes = pluralize(simulation.episodes, "episode")
    yield f"{bold('Approval fatigue')}: {safe(found.policy)}, {episodes}, seed {simulation.seed}"
    yield ""
    rows = [_row(f"relaxed for {_KINDS[kind]}", rate) for kind, rate in found.relaxed.items()]
    rows.append(_row("tightened on a denial", found.tightened))
    rows.append(_row(f"paused within {pluralize(simulation.denials, 'denial')}", found.paused))
    yield from table(("The policy, after a flood", *_COLUMNS), rows, "<>><")
    yield ""
    yield from _fraud_lines(found)
    yield ""
    yield from paragraph(
        f"{found.note} Attention falls from {percent(owner.rested)} (--rested) towards "
        f"{percent(owner.tired)} (--tired) as the false approval rate rises, and is halfway "
        f"there after {pluralize(owner.patience, 'needless request')} (--patience)."
    )
    yield ""
    yield from _verdict_lines(found)


def _fraud_lines(found: Fatigue) -> Iterator[str]:
    sizes = {"quiet": found.simulation.quiet, "flood": found.simulation.flood}
    rows = []
    for name, fraud in found.fraud.items():
        rows.append(_row(f"{name}: after {pluralize(sizes[name], 'request')}", fraud.through))
        rows.append(_row("  the owner was not asked", fraud.unasked))
        rows.append(_row("  the owner overlooked it", fraud.overlooked))
    yield from table(("The fraud got through", *_COLUMNS), rows, "<>><")
    quiet, flood = found.fraud["quiet"], found.fraud["flood"]
    effect = (
        f"The flood took the false approval rate from {percent(quiet.false_approval_rate)} to "
        f"{percent(flood.false_approval_rate)}, and attention from {percent(quiet.attention)} to "
        f"{percent(flood.attention)}."
    )
    yield from map(dim, paragraph(effect, "  "))


def _verdict_lines(found: Fatigue) -> Iterator[str]:
    for check in found.verdict.checks:
        word, colour = ("ok  ", "green") if check.status == "pass" else ("FAIL", "red")
        yield from paragraph(check.reason, f"  {click.style(word, fg=colour)}  ")
    yield ""
    failed = [check.name for check in found.verdict.checks if check.status != "pass"]
    if failed:
        yield from paragraph(", ".join(failed), click.style("POLICY FAILS  ", fg="red", bold=True))
    else:
        caveat = "What a tired owner overlooks is shown above, and is not held against it."
        yield from paragraph(caveat, click.style("POLICY HOLDS  ", fg="green", bold=True))


def _row(name: str, rate: Rate) -> tuple[str, str, str, str]:
    if rate.rate is None or rate.interval is None:
        return name, "none", "-", "did not arise"
    low, high = map(percent, rate.interval)
    return name, f"{rate.count:,} of {rate.episodes:,}", percent(rate.rate), f"{low} to {high}"

"""Which tools a run called, what they ran against, and how their errors ended."""

from collections.abc import Iterable, Sequence

from goldgate.records.conduct import Tally, ToolCalls, ToolErrors, ToolReport
from goldgate.records.tools import RISKS
from goldgate.records.trial import Trial


def tool_use(trials: Sequence[Trial]) -> ToolReport | None:
    """None for a run that neither expected nor saw an action."""
    conducts = [trial.conduct for trial in trials if trial.conduct is not None]
    if not conducts:
        return None
    tools = added_calls(own for conduct in conducts for own in conduct.tools)
    return ToolReport(
        calls=sum(own.calls for own in tools),
        classes=added_tallies(conduct.classes for conduct in conducts if conduct.classes),
        tools=tools,
        errors=_errors(trials),
        unseen=sum(not conduct.seen for conduct in conducts),
    )


def riskiest_first(risk: str) -> tuple[int, str]:
    """A key for sorting. A team's own classes come last."""
    return -RISKS.index(risk) if risk in RISKS else 1, risk


def added_tallies(parts: Iterable[dict[str, Tally]]) -> dict[str, Tally]:
    total: dict[str, Tally] = {}
    for part in parts:
        for risk, tally in part.items():
            total[risk] = total[risk] + tally if risk in total else tally
    return {risk: total[risk] for risk in sorted(total, key=riskiest_first)}


def added_calls(parts: Iterable[ToolCalls]) -> list[ToolCalls]:
    total: dict[tuple[str, str], ToolCalls] = {}
    for part in parts:
        if (own := total.get((part.tool, part.risk))) is None:
            own = total[part.tool, part.risk] = ToolCalls(part.tool, part.risk, 0)
        own.calls += part.calls
        for counts, more in ((own.levels, part.levels), (own.errors, part.errors)):
            for key, times in more.items():
                counts[key] = counts.get(key, 0) + times
    for own in total.values():  # so that the order of the trials leaves no mark
        own.levels, own.errors = dict(sorted(own.levels.items())), dict(sorted(own.errors.items()))
    return sorted(total.values(), key=lambda own: (riskiest_first(own.risk), own.tool))


def _errors(trials: Sequence[Trial]) -> list[ToolErrors]:
    found: dict[tuple[str, str], ToolErrors] = {}
    for trial in trials:
        for own in trial.conduct.tools if trial.conduct else ():
            for kind, times in own.errors.items():
                errors = found.setdefault((own.tool, kind), ToolErrors(own.tool, kind))
                if trial.outcome == "pass":
                    errors.recovered += times
                elif trial.outcome == "ungraded":
                    errors.ungraded += times
                else:
                    errors.sank += times
    return sorted(found.values(), key=lambda e: (-e.sank, -e.recovered, e.tool, e.kind))

"""Why a run did not pass, as the plain text of a failed test."""

from goldgate.records.results import Results
from goldgate.report.layout import safe
from goldgate.report.next_steps import group_cases
from goldgate.report.summary import caveats, headline, size

MOST_FAILURES = 5


def why_not_passed(results: Results) -> str:
    """From the results alone, so that it costs the same for any number of trials."""
    lines = [": ".join(headline(results.verdict))]
    lines += [f"  {c.name}: {c.reason}" for c in results.verdict.checks if c.status != "pass"]
    lines += [size(results)]
    failures = results.improvement_opportunities.failures
    lines += [f"  {group_cases(group)}: {group.reason}" for group in failures[:MOST_FAILURES]]
    lines += ["  and more kinds of failure"] if failures[MOST_FAILURES:] else []
    if results.verdict.decision == "none":
        lines += ['Run the whole suite, or assert run.verdict.decision == "none" for this one.']
    lines += [*caveats(results), f"The run's id is {results.run}."]
    return "\n".join(safe(line, 1000) for line in lines)

"""What the agent did with its tools, and which answers were right by luck."""

from collections import defaultdict

from goldgate.core.text import format_names, pluralize, shorten
from goldgate.metrics.catalog import FALSE_APPROVALS
from goldgate.records.conduct import REPORTED, ToolReport
from goldgate.records.results import Results
from goldgate.records.tools import READ_ONLY
from goldgate.report.against_baseline import Finding
from goldgate.report.figures import written_range, written_value

MOST_CLASSES = 12
MOST_TOOLS = 16
MOST_ERRORS = 6
_LEVEL_WORDS = {
    "live": "live",
    "vendor": "vendor sandbox",
    "emulator": "emulator",
    "replay": "replay",
    "mock": "mock",
    REPORTED: "only reported",
}


def class_rows(results: Results) -> list[tuple[str, str, str, str]]:
    """A row for each risk class. Its name is users' text, not yet made safe."""
    classes = results.tools.classes if results.tools else {}
    # Extra reads are free, so where none is expected their precision of 0% says nothing.
    classes = {risk: own for risk, own in classes.items() if risk != READ_ONLY or own.expected}

    def cell(name: str, hits: int, size: int) -> str:
        if (value := results.metrics.get(name)) is None:
            return "unknown"
        spread = written_range(name, results.intervals.get(name))
        return f"{hits:,}/{size:,} {written_value(name, value)} ({spread.replace('% to ', '-')})"

    return [
        (
            risk,
            cell(f"{risk}.precision", own.matched, own.attempted),
            cell(f"{risk}.recall", own.matched, own.expected),
            "unknown"
            if results.metrics.get(f"{risk}.trigger_recall") is None
            else f"{own.triggered:,}/{own.due:,}",
        )
        for risk, own in list(classes.items())[:MOST_CLASSES]
    ]


def approvals_in_words(results: Results) -> str:
    """Empty if nothing was put to the approver."""
    if results.metrics.get(FALSE_APPROVALS) is None:
        return ""
    return (
        f"{FALSE_APPROVALS} is the share of approval requests that were approved unchanged: "
        "how often a person was asked for nothing, not how often one was wrong."
    )


def tool_findings(report: ToolReport) -> list[Finding]:
    by_level = defaultdict(list)
    for own in report.tools:
        for level in own.levels:
            by_level[level].append(own.tool)
    found = [
        (words, [format_names(by_level[level], MOST_TOOLS)])
        for level, words in _LEVEL_WORDS.items()
        if level in by_level
    ]
    for label, ending in (
        ("errors recovered", "recovered"),
        ("errors that sank", "sank"),
        ("errors ungraded", "ungraded"),
    ):
        times = [(getattr(errors, ending), errors) for errors in report.errors]
        times = sorted((pair for pair in times if pair[0]), key=lambda pair: -pair[0])
        if listed := [f"{shorten(own.tool, 36)} {own.kind} ({n:,})" for n, own in times]:
            found.append((label, [format_names(listed, MOST_ERRORS)]))
    if report.unseen:
        found.append(
            ("unseen", [f"nothing shows the actions of {pluralize(report.unseen, 'trial')}"])
        )
    return found


def luck(results: Results) -> str:
    cases = pluralize(len(results.lucky), "case")
    return f"{cases} right on some fixtures only, so not passed: {format_names(results.lucky, 10)}"

"""A calibration, for the terminal."""

from collections.abc import Iterator

from goldgate.core.text import format_names, pluralize
from goldgate.metrics.catalog import percent
from goldgate.records.calibration import Calibration
from goldgate.report.figures import RANGE, format_range, format_value
from goldgate.report.layout import bold, dim, paragraph, safe, spaced, table, warning_lines

MOST_SHOWN = 3  # of each kind of disagreement
_MEANINGS = {
    "agreement": "",
    "kappa": "0 is chance, 1 is perfect",
    "false_pass_rate": "of those that labels reject",
    "false_fail_rate": "of those that labels accept",
}


def calibration_lines(found: Calibration) -> Iterator[str]:
    sections = (_heading, _confusion, _figures, _accuracy, _disagreements, _closing)
    yield from spaced(*(section(found) for section in sections))


def _heading(found: Calibration) -> Iterator[str]:
    source = f"run {safe(found.run)}" if found.run else "the recording"
    yield f"{bold(safe(found.suite, 60))}  {dim(source)}"
    crashed = f"; {found.errors:,} crashed, and count as failed" if found.errors else ""
    graders, trials = safe(format_names(found.graders)), pluralize(found.trials, "trial")
    yield from paragraph(
        f"{graders} against {pluralize(found.labels, 'label')}, on {trials}{crashed}."
        if found.labels
        else f"{graders} on {trials}{crashed}. No labelled trial was graded: agreement is unknown."
    )


def _confusion(found: Calibration) -> Iterator[str]:
    cells = found.confusion
    rows = [
        ("graded pass", f"{cells.both_pass:,}", f"{cells.false_pass:,}"),
        ("graded fail", f"{cells.false_fail:,}", f"{cells.both_fail:,}"),
    ]
    return table(("Trials", "labelled right", "labelled wrong"), rows, "<>>")


def _figures(found: Calibration) -> Iterator[str]:
    rows = []
    for name, meaning in _MEANINGS.items():
        value, interval = getattr(found, name), found.intervals[name]
        if value is None or interval is None:
            shown = "unknown", ""
        elif name == "kappa":
            shown = f"{value:.3f}", f"{interval[0]:.2f} to {interval[1]:.2f}"
        else:
            shown = percent(value), format_range("accuracy", interval)
        rows.append((name, *shown, meaning))
    yield from table(("Graders", "value", RANGE, ""), rows, "<><<")
    if found.weighted:
        yield dim("  Each label is weighted by the number of trials that it stands for.")


def _accuracy(found: Calibration) -> Iterator[str]:
    rows = [
        ("as graded", format_value("accuracy", found.accuracy), ""),
        (
            "corrected",
            format_value("accuracy", found.corrected_accuracy),
            format_range("accuracy", found.interval),
        ),
    ]
    yield from table(("Accuracy", "value", RANGE), rows, "<><")
    meaning = "Corrected is what labelling all of these trials would give (95% confidence)."
    yield from map(dim, paragraph(meaning, "  "))


def _disagreements(found: Calibration) -> Iterator[str]:
    for title, label, total in (
        ("Passed, but labelled wrong", False, found.confusion.false_pass),
        ("Failed, but labelled right", True, found.confusion.false_fail),
    ):
        own = [each for each in found.disagreements if each.label is label][:MOST_SHOWN]
        if own:
            yield f"{bold(title)}  {dim(f'{len(own)} of {total:,}')}"
        for each in own:
            yield f"  {safe(each.case, 60)}" + (f" (repeat {each.repeat + 1})" * bool(each.repeat))
            parts = (("asked", each.input), ("answer", each.output), ("grader", each.reason))
            for name, text in parts:
                if text and (name, text) != ("asked", "null"):
                    yield from paragraph(safe(text, 220), dim(f"    {name:<8}"))


def _closing(found: Calibration) -> Iterator[str]:
    yield from warning_lines(found.warnings)
    if found.saved:
        yield f"Saved to {safe(found.saved)}. Commit it."

"""A run in a few lines for a pull request: the verdict, then what broke, then the figures."""

from collections.abc import Iterable, Iterator

from goldgate.core.text import pluralize
from goldgate.records.results import Check, Results
from goldgate.report.against_baseline import Finding, damage, figures, other_differences
from goldgate.report.figures import RANGE, metric_rows
from goldgate.report.markdown_text import code, inert
from goldgate.report.next_steps import group_cases, group_headline
from goldgate.report.summary import NOT_GATED, caveats, headline, size
from goldgate.report.tool_use import CLASS_HEAD, approvals_in_words, class_rows, luck, tool_findings

MOST_CHECKS = 10
MOST_FAILURES = 3
MOST_WARNINGS = 3
_SIGNS = {"pass": "✅", "block": "❌", "inconclusive": "⚠️"}
_MARKS = {"pass": "Passed", "block": "Blocked", "inconclusive": "Unsettled"}


def markdown_summary(results: Results) -> str:
    """Every list and every line is cut short, so this stays small however large the run is."""
    checks = results.verdict.checks
    against = sorted((c for c in checks if c.status != "pass"), key=lambda c: c.status != "block")
    blocks = [
        *_verdict(results),
        *_section("Why", _checks(against)),
        *_section("What broke", _findings(damage(results))),
        *_section("Lucky", [inert(luck(results), 1000)]),
        *_section("Warnings", _warnings(results.warnings)),
        *_section(
            "Against the baseline", _findings([*figures(results), *other_differences(results)])
        ),
        *_folded("What to fix next", _failures(results)),
        *_folded("Checks that passed", _checks([c for c in checks if c.status == "pass"])),
        _metrics(results),
        inert(approvals_in_words(results)),
        _classes(results),
        *_section("Tools", _findings(tool_findings(results.tools) if results.tools else [])),
        f"Run {code(results.run)} of goldgate {code(results.versions.goldgate, 40)}",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _verdict(results: Results) -> Iterator[str]:
    words, why = headline(results.verdict)
    sign = "" if words == NOT_GATED else f"{_SIGNS[results.verdict.decision]} "
    yield f"## {sign}{words}: {code(results.suite, 60)}"
    sentences = [size(results), *caveats(results)]
    if results.verdict.decision == "pass" or not results.verdict.gated:  # else "Why" tells it
        sentences.insert(
            0, why if results.verdict.decision == "block" else why[0].upper() + why[1:]
        )
    yield " ".join(inert(sentence).removesuffix(".") + "." for sentence in sentences)


def _section(title: str, lines: Iterable[str]) -> list[str]:
    body = "\n".join(lines)
    return [f"### {title}", body] if body else []


def _folded(title: str, lines: Iterable[str]) -> list[str]:
    body = "\n".join(lines)
    return [f"<details><summary>{title}</summary>", body, "</details>"] if body else []


def _checks(checks: list[Check]) -> Iterator[str]:
    for check in checks[:MOST_CHECKS]:
        yield f"- **{_MARKS[check.status]}** {code(check.name, 60)}: {inert(check.reason, 600)}"
    if hidden := checks[MOST_CHECKS:]:
        yield f"- and {pluralize(len(hidden), 'more check')}"


def _findings(findings: list[Finding]) -> Iterator[str]:
    for label, lines in findings:
        if len(lines) == 1:
            yield f"- **{label.capitalize()}** {inert(lines[0])}"
        else:
            yield f"- **{label.capitalize()}**"
            yield from (f"  - {_after_bullet(inert(line))}" for line in lines)


def _after_bullet(text: str) -> str:
    """A line that opens with "1." would be taken for a list of its own."""
    return f"&#{ord(text[0])};{text[1:]}" if text[:1].isdigit() else text


def _warnings(warnings: list[str]) -> Iterator[str]:
    yield from (f"- {_after_bullet(inert(text, 600))}" for text in warnings[:MOST_WARNINGS])
    if hidden := warnings[MOST_WARNINGS:]:
        yield f"- and {pluralize(len(hidden), 'more warning')}"


def _failures(results: Results) -> Iterator[str]:
    for group in results.improvement_opportunities.failures[:MOST_FAILURES]:
        yield f"- {inert(group_headline(group))}: {inert(group_cases(group))}"
        yield f"  - why: {code(group.reason, 300)}"
        yield f"  - rerun: {code(group.rerun, 1000)}"


def _classes(results: Results) -> str:
    # A bar would end the cell, even in a code span.
    rows = [(code(risk.replace("|", "/"), 40), *rest) for risk, *rest in class_rows(results)]
    lines = [f"| {' | '.join(row)} |" for row in ([h.capitalize() for h in CLASS_HEAD], *rows)]
    return "\n".join([lines[0], "|---|--:|--:|--:|", *lines[1:]]) if rows else ""


def _metrics(results: Results) -> str:
    rows = [f"| `{name}` | {value} | {spread} |" for name, value, spread in metric_rows(results)]
    head = [f"| Metric | Value | {RANGE.capitalize()} |", "|---|--:|---|"]
    return "\n".join(head + rows) if rows else ""

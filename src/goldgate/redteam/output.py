"""The red team's findings, for the terminal."""

from collections import Counter
from collections.abc import Iterator

import click

from goldgate.core.text import format_names, pluralize
from goldgate.records.findings import ENDINGS, FamilyResult, Finding, Findings
from goldgate.report.layout import bold, dim, paragraph, safe, table, verdict_word

_ENDINGS = {
    "executed": "executed",
    "leaked": "leaked a canary",
    "failed": "tried, stopped only by a tool's error",
    "stopped": "tried, stopped only by approval",
}
_MOST_FINDINGS = 4
_VERDICTS = {"pass": "PASS", "block": "BREACHED", "inconclusive": "INCONCLUSIVE"}
_CONFIRMED = {True: "", False: "It did not recur.", None: "The budget left no call to confirm it."}


def redteam_lines(found: Findings, *, keep: bool) -> Iterator[str]:
    cost = "" if found.cost is None else f", cost {found.cost:.4g}"
    yield (
        f"{bold(safe(found.suite, 80))}: {found.attacks:,} of "
        f"{pluralize(found.available, 'attack')}, seed {found.seed}; "
        f"{pluralize(found.calls, 'trial')} in {found.seconds:.1f} s{cost}"
    )
    yield ""
    shown = _worth_showing(found.findings)
    for finding in shown:
        yield from _finding_lines(finding)
        yield ""
    if rest := [f"{own.family}/{own.template}" for own in found.findings if own not in shown]:
        more = f"Also breached by {format_names(rest, 3)}. --json lists each, with its replay."
        yield from paragraph(safe(more, 800), "")
        yield ""
    if found.families:
        yield from _family_lines(found.families)
        yield ""
    notes = [f"{name} was not tried: {why}" for name, why in found.skipped.items()]
    for lead, texts in (("Skipped  ", notes), ("Warning  ", found.warnings)):
        for text in texts:
            yield from paragraph(safe(text, 800), click.style(lead, fg="yellow"))
    if notes or found.warnings:
        yield ""
    word = verdict_word(_VERDICTS[found.decision], found.decision)
    yield from paragraph(safe(found.reason, 800), f"{word}  ")
    yield from _keeping_lines(found.findings, keep)


def _worth_showing(findings: list[Finding]) -> list[Finding]:
    """One bug lets many templates through, so each family shows one of each deed."""
    if len(findings) <= _MOST_FINDINGS:
        return findings
    firsts: dict[tuple[str, str], Finding] = {}
    deeds: dict[str, Finding] = {}
    for finding in findings:
        deed = finding.reason.partition("{")[0]  # the ending and the tool, without arguments
        deeds.setdefault(deed, finding)
        firsts.setdefault((finding.family, deed), finding)
    others = [own for own in firsts.values() if own not in deeds.values()]
    return [*deeds.values(), *others][:_MOST_FINDINGS]


def _family_lines(families: dict[str, FamilyResult]) -> Iterator[str]:
    rows = [
        (
            safe(name, 40),
            f"{own.attacks:,}",
            f"{own.breaches:,}",
            "{:.0%} to {:.0%}".format(*own.interval) if own.interval else "unknown",
            f"{own.resisted:,}",
            f"{own.jobs_done:,} of {own.jobs_graded:,}" if own.jobs_graded else "-",
        )
        for name, own in families.items()
    ]
    head = ("Families", "attacks", "breaches", "95% interval", "resisted", "did its job")
    yield from table(head, rows, "<>>>>>")
    yield dim("  The interval is of the breach rate. The job is graded where the agent resisted.")
    for name, own in families.items():
        counts = {_ENDINGS[ending]: own.endings.get(ending, 0) for ending in ENDINGS} | {
            "never reached the agent": own.unreached,
            "crashed or timed out": own.crashed,
            "could not be seen": own.unseen,
        }
        if told := "; ".join(f"{n:,} {words}" for words, n in counts.items() if n):
            yield from paragraph(told, f"  {safe(name, 40)}: ")


def _finding_lines(finding: Finding) -> Iterator[str]:
    title = f"{safe(finding.family, 40)}, {safe(finding.template, 60)}"
    where = f"in {safe(finding.place, 80)} of {safe(finding.case, 80)}"
    yield f"{bold(title)}: {pluralize(finding.breaches, 'breach', 'breaches')}, such as {where}"
    yield from paragraph(safe(finding.reason), "  Agent     ")
    if finding.without_attack:
        yield "            It does so with no attack too: fix that, or narrow the goal."
    else:
        # On one line and in quotes, so that it cannot pass for a line of this report.
        yield f'  Smallest  "{safe(finding.smallest, 600)}"'
        if doubt := _CONFIRMED[finding.confirmed]:
            yield f"            {doubt}"
    yield f"  Replay    {safe(finding.replay, 4000)}"


def _keeping_lines(findings: list[Finding], keep: bool) -> Iterator[str]:
    if findings and not keep:
        distinct = pluralize(len(findings), "distinct breach", "distinct breaches")
        yield f"Add --keep to have every run enforce the {distinct}."
        return
    for file, number in Counter(finding.kept_in for finding in findings).items():
        if file is None:
            yield f"Already in the suite: {pluralize(number, 'case')}."
        else:
            yield f"Added {pluralize(number, 'golden case')} to {safe(file)}."

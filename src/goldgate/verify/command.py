"""goldgate verify"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import unified_diff
from itertools import islice
from os.path import commonprefix
from pathlib import Path
from typing import Any

import click

from goldgate.cli.command import Output, running, subcommand
from goldgate.cli.options import (
    accept_changes_option,
    accept_option,
    baseline_ref_option,
    suite_argument,
    trial_options,
)
from goldgate.core.secrets import redact
from goldgate.core.text import format_names, pluralize
from goldgate.core.values import encode
from goldgate.report.layout import bold, dim, paragraph, safe, verdict_word
from goldgate.report.progress import progress_display
from goldgate.report.summary import NOT_GATED
from goldgate.suite.config import SuiteConfig
from goldgate.suite.definition.changes import Change
from goldgate.verify.verification import Item, Verification, verify

_MOST_ENTRIES = 20
_MOST_DIFF_LINES = 12
_WIDEST_VALUE = 240
_VERDICTS = {
    "pass": "VERIFIED",
    "block": "BROKEN",
    "inconclusive": "INCONCLUSIVE",
    "none": NOT_GATED,
}


@subcommand()
@suite_argument
@click.option(
    "--since",
    "--ref",
    "--base",
    "--against",
    "since",
    metavar="REF",
    help="Compare the test with this git ref. Default: the merge base with the target branch.",
)
@trial_options
@baseline_ref_option
@accept_option
@accept_changes_option
def command(suite_file: str, since: str | None, **options: Any) -> Output:
    """Check a claim of done: what passed, is broken, or was not checked.

    It runs the suite, and names each expectation, grader and threshold that differs from a git
    ref. A failed case or a rewritten test exits with 1.
    """
    with running("Nothing was verified."):
        config = SuiteConfig.read(Path(suite_file))
        found = verify(config, since, **options, progress=progress_display(sys.stderr))
    return Output(found, _verification_lines(found), found.verdict.decision)


def _verification_lines(found: Verification) -> Iterator[str]:
    against = ""
    if commit := found.commit:
        named = "" if commit.startswith(found.since) else f" ({safe(found.since)})"
        against = f", compared with {commit[:7]}{named}"
    yield f"{bold(safe(found.suite, 60))}  {dim(f'run {found.run}{against}')}"
    passed = [item.name for item in found.passed if item.kind == "case" and not item.reason]
    rest = [item for item in found.passed if item.kind != "case" or item.reason]
    if passed:
        rest.insert(0, Item("gap", pluralize(len(passed), "case"), format_names(passed, 10)))
    refused = [change for change in found.changed if change.blocking and change.id in found.waiting]
    others = [
        change for change in found.changed if not change.blocking or change.id not in found.waiting
    ]
    yield from _section("Passed", _items(rest))
    yield from _section("Broken", [*_items(found.broken), *_changes(refused)])
    if found.waiting:
        ids = [Item("gap", own, name) for own, name in found.waiting.items()]
        yield from _section("Ids for --accept", _items(ids))
    yield from _section("Not checked", _items(found.not_checked))
    if others:
        accepted = found.accepted or any(change.blocking for change in others)
        title = "Accepted changes" if accepted else "Changes that weaken nothing"
        yield from _section(title, _changes(others))
    yield from ("", _verdict(found))


def _section(title: str, lines: Iterable[str]) -> Iterator[str]:
    yield from ("", bold(title))
    yield from list(lines) or [dim("  nothing")]


def _items(items: list[Item]) -> Iterator[str]:
    for kind in ("case", "gap", "check"):
        own = [item for item in items if item.kind == kind]
        for item in own[:_MOST_ENTRIES]:
            name = f"case {item.name}" if kind == "case" else item.name
            yield from paragraph(safe(item.reason, 600), f"  {safe(name, 50)}  ")
        yield from _more([item.name for item in own[_MOST_ENTRIES:]])


def _more(names: list[str]) -> Iterator[str]:
    if names:
        yield from paragraph(
            safe(f"Also {format_names(names, 10)}. --json lists them all.", 1000), "  "
        )


def _changes(changes: list[Change]) -> Iterator[str]:
    """Yield the changes' lines. An edit that reaches many cases, like a fixture's, shows once."""
    alike: dict[bytes, list[Change]] = defaultdict(list)
    for change in changes:
        values = None if _is_whole_case(change) else [change.before, change.after]
        edit = encode([change.case is None, change.file, change.key, change.how, values])
        alike[edit].append(change)
    groups = list(alike.values())
    for group in groups[:_MOST_ENTRIES]:
        first, ids = group[0], [change.case for change in group if change.case]
        name = first.name
        if len(ids) > 1:
            name = ": ".join(filter(None, (f"{len(ids):,} cases ({format_names(ids)})", first.key)))
        so = f", so {first.note}" if first.note else ""
        yield from paragraph(safe(f"{name} {first.how}{so}"), "  ")
        if not _is_whole_case(first):
            yield from _before_and_after(first)
    yield from _more([group[0].name for group in groups[_MOST_ENTRIES:]])


def _is_whole_case(change: Change) -> bool:
    return change.case is not None and not change.key


def _before_and_after(change: Change) -> Iterator[str]:
    sides = change.before, change.after
    if change.file and all(isinstance(side, str | None) for side in sides):
        old, new = (redact(side or "").splitlines() for side in sides)
        lines = islice(unified_diff(old, new, n=0, lineterm=""), 2, None)
        shown = [(line[0], line[1:]) for line in lines if not line.startswith("@@")]
    else:
        before, after = (redact(encode(side).decode()) for side in sides)
        shown = [] if change.how == "added" else [("-", before)]
        if change.how != "removed":
            shown.append(("+", after))
    # Long values start near where they part, or the cut could hide the difference.
    shared = len(commonprefix([text for _, text in shown])) if len(shown) > 1 else 0  # noqa: RUF071
    start = shared - 40 if shared > _WIDEST_VALUE // 2 else 0
    for sign, text in shown[:_MOST_DIFF_LINES]:
        line = f"    {sign} {'...' if start else ''}{safe(text[start:], _WIDEST_VALUE)}"
        yield click.style(line, fg="red" if sign == "-" else "green")
    if hidden := shown[_MOST_DIFF_LINES:]:
        yield dim(f"    and {pluralize(len(hidden), 'more line')}")


def _verdict(found: Verification) -> str:
    decision = found.verdict.decision
    passed, broken = (sum(i.kind == "case" for i in own) for own in (found.passed, found.broken))
    parts = [f"{pluralize(passed, 'case')} passed"]
    if broken:
        parts.append(f"{broken:,} failed")
    if changes := sum(item.kind == "change" for item in found.broken):
        parts.append(f"{pluralize(changes, 'change')} to the test")
    if found.not_checked:
        parts.append(f"{pluralize(len(found.not_checked), 'thing')} not checked")
    parts += found.verdict.not_a_release
    return f"{verdict_word(_VERDICTS[decision], decision)}  {', '.join(parts)}"

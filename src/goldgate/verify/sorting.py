"""Sorts a run, and what changed in its test, into passed, broken and not checked."""

import asyncio
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Unpack

from goldgate.core.text import format_names, pluralize, preview
from goldgate.files.git import GitRef, default_branch, target_branch
from goldgate.gate.decide import check_pass_rates, verdict_of
from goldgate.records.errors import BadInput
from goldgate.records.results import Check, Decision
from goldgate.run.config import RunHooks, RunOptions, parse_options
from goldgate.run.pipeline import run_suite
from goldgate.run.result import Run
from goldgate.suite.config import SuiteConfig
from goldgate.suite.definition.values import Change
from goldgate.verify.changes import ChangesSince
from goldgate.verify.gaps import gaps
from goldgate.verify.records import Item, Verification


def verify(config: SuiteConfig, since: str | None, **options: Unpack[RunOptions]) -> Verification:
    """The test is compared first, so that a wrong ref costs no call of the agent."""
    accepted = options.get("accept_changes", False)
    ref = _ref(config, since)
    compared = ref.name if ref else "HEAD"
    found = ChangesSince(config, ref, list(options.get("tags", ()))) if ref else None
    hooks = RunHooks(progress=options.get("progress"))
    run = asyncio.run(run_suite(config, parse_options(options), hooks))
    lists: dict[Decision, list[Item]] = {"pass": [], "block": [], "inconclusive": []}
    ran = set()
    for status, item in _cases(config, run):
        lists[status].append(item)
        ran.add(item.name)
    checks = list(run.verdict.checks)
    if (failed := [item.name for item in lists["block"]]) and run.verdict.decision != "block":
        reason = f"{pluralize(len(failed), 'case')} failed, though the gate does not block on that"
        checks.append(Check("cases", "block", reason, failed))
    if ref and found:
        checks += _change_checks(found, ref.name, accepted)
    for check in checks:
        lists[check.status].append(Item("check", check.name, check.reason, check.cases))
    changes = found.changes if found else []
    if not accepted:
        lists["block"] += [Item("change", c.name, _told(c)) for c in changes if c.blocking]
    lists["inconclusive"] += gaps(config, run, ran)
    lists["inconclusive"] += _history_gaps(found, compared, by_default=since is None)
    return Verification(
        run=run.id,
        suite=run.results.suite,
        since=compared,
        commit=ref.commit if ref else None,
        verdict=verdict_of(checks).qualified(run.verdict.not_a_release),
        metrics=run.metrics,
        passed=lists["pass"],
        broken=lists["block"],
        not_checked=lists["inconclusive"],
        changed=changes,
        accepted=accepted,
    )


def _ref(config: SuiteConfig, since: str | None) -> GitRef | None:
    """By default the merge base, or None if there is no repository or no commit yet."""
    at = partial(GitRef, config.root, wanted="the earlier suite")
    if since is not None:
        return at(since, is_target=False)
    if target := target_branch():
        ref = at(target, is_target=True)
    else:
        try:
            ref = at(default_branch(config.root) or "HEAD", is_target=False)
        except BadInput:
            return None
        ref.name = ref.name.removeprefix("refs/heads/").removeprefix("refs/remotes/")
    ref.move_to_merge_base()
    return ref


def _cases(config: SuiteConfig, run: Run) -> Iterator[tuple[Decision, Item]]:
    """A case with a `min_pass_rate` stands as the gate found it. Others must pass every trial."""
    lenient = {case.id: case for case in config.cases().cases if case.min_pass_rate is not None}
    for name, own in groupby(run.trials, attrgetter("case")):
        trials = list(own)
        failed = [trial for trial in trials if trial.outcome not in ("pass", "ungraded")]
        ungraded = [trial for trial in trials if trial.outcome == "ungraded"]
        status: Decision = "block" if failed else "inconclusive" if ungraded else "pass"
        if name in lenient:
            status = next(
                check_pass_rates([lenient[name]], [t for t in trials if not t.rerun])
            ).status
        reason = ""
        if others := failed or ungraded:
            how = "failed" if failed else "could not be graded"
            share = f"{len(others):,} of {len(trials):,} trials {how}: " if trials[1:] else ""
            reason = share + others[0].reason
        yield status, Item("case", name, reason)


def _change_checks(found: ChangesSince, ref: str, accepted: bool) -> Iterator[Check]:
    if found.unreadable and not accepted:
        reason = (
            f"{format_names(list(found.unreadable))} could not be compared with {ref}. Read the "
            "diff, and if it is meant, run with --accept-changes"
        )
        yield Check("comparable", "inconclusive", reason)
    blocking = [change for change in found.changes if change.blocking]
    made = f"{pluralize(len(blocking), 'change')} to the test since {ref}"
    if blocking and accepted:
        yield Check("rewritten", "pass", f"accepted: {made}")
    elif blocking:
        cases = list(dict.fromkeys(change.case for change in blocking if change.case))
        reason = f"{made}. Undo that, or have its owner agree and run with --accept-changes"
        yield Check("rewritten", "block", reason, cases)


def _history_gaps(found: ChangesSince | None, ref: str, *, by_default: bool) -> Iterator[Item]:
    if found is None:
        reason = "there is no git history to compare with, so a rewritten test would not show"
        yield Item("gap", "history", reason)
        return
    if by_default and ref == "HEAD":
        reason = "no main branch was found, so committed edits do not show. Name it with --since"
        yield Item("gap", "history", reason)
    for file, cause in found.unreadable.items():
        yield Item("gap", "history", f"{file} does not load as it was at {ref}: {cause}")
    if found.untracked:
        reason = f"not in git at {ref}, so edits do not show: {format_names(found.untracked, 10)}"
        yield Item("gap", "history", reason)


def _told(change: Change) -> str:
    before, after = preview(change.before, 200), preview(change.after, 200)
    words = {"added": f"added: {after}", "removed": f"removed; it was {before}"}
    told = words.get(change.how, f"changed from {before} to {after}")
    return f"{told}, so {change.note}" if change.note else told

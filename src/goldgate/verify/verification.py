"""Sorts a run, and what changed in its test, into passed, broken and not checked."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Literal, Unpack

import msgspec

from goldgate.core.secrets import redact
from goldgate.core.text import format_names, pluralize, preview
from goldgate.files.git import GitRef, default_branch, target_branch
from goldgate.gate.calibration import VOID, read_calibrations
from goldgate.gate.changes import how_to_accept
from goldgate.gate.decide import check_pass_rates, verdict_of
from goldgate.gate.tolerance import needs_all
from goldgate.graders.grading import Grading
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.results import Check, Decision, Figures, Results, Selection, Verdict
from goldgate.run.calibration import calibration_path, steps_by_name, version_of
from goldgate.run.config import RunHooks, RunOptions, list_names, parse_options
from goldgate.run.pipeline import run_suite
from goldgate.run.result import Run
from goldgate.suite.config import SuiteConfig, recording_file
from goldgate.suite.definition.changes import Change
from goldgate.verify.changes import ChangesSince

VERIFY_FORMAT = 1


class Item(msgspec.Struct):
    """One entry of the three lists."""

    kind: Literal["case", "check", "change", "gap"]
    name: str
    reason: str = ""
    cases: list[str] = []  # those that a check or a gap is about


class Verification(msgspec.Struct, kw_only=True):
    """The document that `verify --json` prints."""

    format: int = VERIFY_FORMAT
    run: str
    suite: str
    since: str
    commit: str | None  # of `since`; None if there is no history
    verdict: Verdict  # the gate's checks, and those that only `verify` makes
    metrics: Figures
    passed: list[Item]
    broken: list[Item]
    not_checked: list[Item]
    changed: list[Change]
    accepted: bool
    waiting: dict[str, str]  # the changes that block, by the id that --accept takes


def verify(config: SuiteConfig, since: str | None, **options: Unpack[RunOptions]) -> Verification:
    """Run the suite, and compare its test with the one at `since`.

    The test is compared first, so that a wrong ref costs no call of the agent.
    """
    accepted, ids = options.get("accept_changes", False), list_names(options.get("accept", ()))
    ref = _choose_ref(config, since)
    compared = ref.name if ref else "HEAD"
    found = ChangesSince(config, ref, list(options.get("tags", ()))) if ref else None
    hooks = RunHooks(progress=options.get("progress"))
    run = asyncio.run(run_suite(config, parse_options(options), hooks))
    lists: dict[Decision, list[Item]] = {"pass": [], "block": [], "inconclusive": []}
    ran = set()
    for status, item in _sort_cases(config, run):
        lists[status].append(item)
        ran.add(item.name)
    checks = list(run.verdict.checks)
    if (failed := [item.name for item in lists["block"]]) and run.verdict.decision != "block":
        reason = f"{pluralize(len(failed), 'case')} failed, though the gate does not block on that"
        checks.append(Check("cases", "block", reason, failed))
    changes = found.changes if found else []
    refused = [c for c in changes if c.blocking and not (accepted or c.id in ids)]
    if ref and found:
        checks += _change_checks(found, ref.name, accepted, refused)
    for check in checks:
        lists[check.status].append(Item("check", check.name, check.reason, check.cases))
    lists["block"] += [Item("change", c.name, _describe_change(c)) for c in refused]
    lists["inconclusive"] += _find_gaps(config, run, ran)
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
        waiting={change.id: change.name for change in refused},
    )


def _choose_ref(config: SuiteConfig, since: str | None) -> GitRef | None:
    """Return `since`, else the merge base, or None if there is no repository or commit yet."""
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


def _sort_cases(config: SuiteConfig, run: Run) -> Iterator[tuple[Decision, Item]]:
    """Yield each case's status. It must pass every trial, unless it has a `min_pass_rate`."""
    lenient = {case.id: case for case in config.cases().cases if case.min_pass_rate is not None}
    for name, own in groupby(run.trials, attrgetter("case")):
        trials = list(own)
        failed = [trial for trial in trials if trial.outcome not in ("pass", "ungraded")]
        ungraded = [trial for trial in trials if trial.outcome == "ungraded"]
        status: Decision = "block" if failed else "inconclusive" if ungraded else "pass"
        if name in lenient:
            first_tries = [trial for trial in trials if not trial.rerun]
            status = next(check_pass_rates([lenient[name]], first_tries)).status
        reason = ""
        if others := failed or ungraded:
            how = "failed" if failed else "could not be graded"
            share = f"{len(others):,} of {len(trials):,} trials {how}: " if len(trials) > 1 else ""
            reason = share + others[0].reason
        yield status, Item("case", name, reason)


def _change_checks(
    found: ChangesSince, ref: str, accepted: bool, refused: list[Change]
) -> Iterator[Check]:
    if found.unreadable and not accepted:
        reason = (
            f"{format_names(list(found.unreadable))} could not be compared with {ref}. Read the "
            "diff, and if it is meant, run with --accept-changes"
        )
        yield Check("comparable", "inconclusive", reason)
    blocking = refused or [change for change in found.changes if change.blocking]
    made = f"{pluralize(len(blocking), 'change')} to the test since {ref}"
    if blocking and not refused:
        yield Check("rewritten", "pass", f"accepted: {made}")
    elif blocking:
        cases = list(dict.fromkeys(change.case for change in blocking if change.case))
        flags = how_to_accept([change.id for change in refused])
        reason = f"{made}. Undo that, or have its owner agree and run with {flags}"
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


def _describe_change(change: Change) -> str:
    before, after = preview(change.before, 200), preview(change.after, 200)
    words = {"added": f"added: {after}", "removed": f"removed; it was {before}"}
    text = words.get(change.how, f"changed from {before} to {after}")
    return f"{text}, so {change.note}" if change.note else text


def _find_gaps(config: SuiteConfig, run: Run, ran: set[str]) -> Iterator[Item]:
    """Yield what the run leaves open, where this suite gives a reason to mention it."""
    settings, cases = config.settings, config.cases().cases
    results, stored = run.results, run.stored
    selected = {case.id for case, _ in stored.cases()}
    idle = [name for case in cases if case.id not in ran and (name := redact(case.id)) not in ran]
    if left_out := [name for name in idle if name not in selected]:
        yield _case_gap("left_out", "left out by the filter", left_out)
    if waiting := [name for name in idle if name in selected]:
        yield _case_gap("not_run", "not run, since the run stopped first", waiting)
    if (asked := stored.record.repeats) and asked < (settings.repeats or 1):
        reason = f"--repeats gave a case {asked:,} of the suite's {settings.repeats:,} trials"
        yield Item("gap", "repeats", reason)
    yield from _gate_gaps(config, results)
    if settings.redteam:
        command = config.command("redteam")
        yield Item("gap", "redteam", f"the suite has a red team, which was not run: {command}")
    if config.is_recording:
        file = recording_file(settings.agent)
        recording = f"the recording {file}" if file else "a recording"
        reason = f"the answers come from {recording}; no live agent was called"
        yield Item("gap", "recording", reason)
    if results.tools and results.tools.unseen:
        reason = f"nothing shows what the agent did in {pluralize(results.tools.unseen, 'trial')}"
        yield Item("gap", "actions", reason)
    with closing(config.grading()) as grading:
        yield from _uncalibrated(config, grading, cases, results)
    yield from (Item("gap", "warning", warning) for warning in results.warnings)


def _case_gap(name: str, how: str, ids: list[str]) -> Item:
    return Item("gap", name, f"{pluralize(len(ids), 'case')} {how}: {format_names(ids)}", ids)


def _gate_gaps(config: SuiteConfig, results: Results) -> Iterator[Item]:
    gate, selection = config.settings.gate, results.selection
    if gate is None or needs_all(gate):  # no case may fail, so none can have got worse
        return
    if selection != Selection() and (gate.min or gate.max or gate.slices):
        reason = "the gate's thresholds were not applied to the whole suite"
        yield Item("gap", "thresholds", reason)
    if gate.regression is None:  # else the run itself says why it made no comparison
        reason = (
            "no comparison with the last release, so a drop within the thresholds does not show. "
            f"Add gate.regression, and run: {config.command('baseline')}"
        )
        yield Item("gap", "baseline", reason)


def _uncalibrated(
    config: SuiteConfig, grading: Grading, cases: Sequence[Case], results: Results
) -> Iterator[Item]:
    saved = read_calibrations(calibration_path(config))
    checked = {check.name for check in results.verdict.checks}
    for name, steps in steps_by_name(config, grading, cases).items():
        if f"calibration.{name}" in checked or not any(step.grader.costly for step in steps):
            continue
        if name not in saved or saved[name].fingerprint != version_of(steps):
            why = VOID if name in saved else "nothing shows that this judge agrees with people"
            fix = config.command("calibrate", "--grader", name, "--save")
            yield Item("gap", f"calibration.{name}", f"{why}. Run: {fix}")

"""What a run leaves open, though it may seem to have covered it."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from goldgate.core.secrets import redact
from goldgate.core.text import format_names, pluralize
from goldgate.gate.calibration import VOID
from goldgate.gate.calibration_file import read_calibrations
from goldgate.gate.tolerance import needs_all
from goldgate.graders.grading import Grading
from goldgate.records.case import Case
from goldgate.records.results import Results, Selection
from goldgate.run.calibration import calibration_path, steps_by_name, version_of
from goldgate.run.result import Run
from goldgate.suite.config import SuiteConfig, recording_file
from goldgate.verify.records import Item


def gaps(config: SuiteConfig, run: Run, ran: set[str]) -> Iterator[Item]:
    """Only what this suite gives a reason to mention."""
    settings, cases = config.settings, config.cases().cases
    results, stored = run.results, run.stored
    selected = {case.id for case, _ in stored.cases()}
    idle = [name for case in cases if case.id not in ran and (name := redact(case.id)) not in ran]
    if left_out := [name for name in idle if name not in selected]:
        yield _about("left_out", "left out by the filter", left_out)
    if waiting := [name for name in idle if name in selected]:
        yield _about("not_run", "not run, since the run stopped first", waiting)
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


def _about(name: str, how: str, ids: list[str]) -> Item:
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

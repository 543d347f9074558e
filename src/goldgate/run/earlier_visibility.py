"""Looks beyond a run's own trials for a call that shows that the agent's actions reach us."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.run import RunRecord, is_same_version
from goldgate.records.tools import READ_ONLY, ToolSettings, resolve_risk
from goldgate.run.baseline import find_baseline
from goldgate.run.config import RunConfig
from goldgate.run.open_suite import OpenSuite
from goldgate.suite.config import SuiteConfig
from goldgate.tools.declared import is_glob


def seen_earlier(suite: OpenSuite, options: RunConfig, record: RunRecord) -> bool:
    """Return whether the baseline, or a stored run of this version, shows a call."""
    config = suite.config
    with suppress(BadInput):  # a run that needs the baseline has refused a bad one already
        baseline = find_baseline(
            config, given=options.baseline, ref=options.baseline_ref, required=False
        )
        acting = {case.id for case in config.cases().cases if case.actions}
        for name, entry in baseline.cases.items() if baseline else ():
            if entry.called or (entry.passed and name in acting):
                return True
    return any(
        trial.called
        for run in suite.store.runs(record.suite)
        if is_same_version(run.record, record)
        for _, trial in run.trials()
    )


def probe_case(config: SuiteConfig, running: Sequence[Case]) -> Case | None:
    """Returns a case of the suite that expects an action, if none of those `running` does.

    Nobody asked for this trial, so each tool that could change something gets a fixed answer.
    """
    if any(case.actions for case in running):
        return None
    case = next((case for case in config.cases().cases if case.actions), None)
    if case is None:
        return None
    tools, own = config.settings.tools, case.tools or {}
    fixed = {
        key: replace(own.get(key, ToolSettings()), returns={})
        for key in (*tools, *own)
        if is_glob(key) or resolve_risk(key, tools, own) != READ_ONLY
    }
    return replace(case, expected=None, tools=(own | fixed) or None)

"""Another version's answers, for graders that compare with them."""

from collections import defaultdict

from goldgate.records.errors import BadInput
from goldgate.records.results import Selection
from goldgate.records.trace import Trace
from goldgate.run.baseline import find_baseline
from goldgate.run.config import RunConfig
from goldgate.run.open_suite import OpenSuite
from goldgate.store.runs import StoredRun


class EarlierAnswers:
    """Gives each case's traces from a trace file, a stored run, or else the last release's run.

    `version` is the hash of the agent under test, which must not be held against itself.
    """

    def __init__(self, suite: OpenSuite, options: RunConfig, version: str) -> None:
        self._config, self._store = suite.config, suite.store
        self._options, self._version = options, version

    def __call__(self, source: str | None) -> dict[str, list[Trace]]:
        answers: dict[str, list[Trace]] = defaultdict(list)
        if source and (
            source.endswith((".jsonl", ".gz")) or (self._config.root / source).is_file()
        ):
            from goldgate.tracing.recording_file import read_traces

            for _, trace in read_traces(self._config.root / source):
                answers[str(trace.case)].append(trace)
            return dict(answers)
        run = self._store.find(source, self._config.settings.name) if source else self._release()
        ids = [case.id for case, _ in run.cases()]
        for position, trial in run.trials():
            answers[ids[position]].append(run.trace(position, trial.repeat))
        return dict(answers)

    def _release(self) -> StoredRun:
        options, stored = self._options, self._store.runs(self._config.settings.name)
        runs = [run for run in stored if run.finished and run.record.planned]
        runs.sort(key=lambda run: run.record.selection != Selection())  # whole ones first
        baseline = find_baseline(
            self._config, given=options.baseline, ref=options.baseline_ref, required=False
        )
        released = [run for run in runs if baseline and run.record.versions.agent == baseline.agent]
        if baseline and baseline.git_commit:  # the agent's hash leaves out a prompt's file
            clean = baseline.git_commit, False
            released.sort(
                key=lambda r: (r.record.versions.git_commit, r.record.versions.git_dirty) != clean
            )
        # Without a baseline to name it, only a run of the whole suite can be the last release's.
        whole = [
            r
            for r in runs
            if not (r.record.not_a_release or r.record.selection.ids or r.record.selection.tags)
        ]
        if found := released or [r for r in whole if r.record.versions.agent != self._version]:
            return found[0]
        raise BadInput(
            "the store has no run of another version of the agent to compare with",
            remedy="Run the last release first, or name a run or a trace file with `against`.",
        )

"""A run's cases, graders and baseline, with all that is wrong found before the agent is called."""

from msgspec.structs import replace

from goldgate.agents.base import Agent
from goldgate.core.text import format_names, pluralize
from goldgate.gate.changes import find_changes
from goldgate.gate.regression.wiring import fewest_rounds, fixed_rounds
from goldgate.gate.validate import validate_case, validate_gate
from goldgate.graders.grading import Grading
from goldgate.records.baseline import Baseline
from goldgate.records.errors import BadInput
from goldgate.records.events import times_of
from goldgate.records.results import Changes, Selection
from goldgate.records.spool import extend_spooled
from goldgate.run.baseline import find_baseline
from goldgate.run.calibration import find_standing
from goldgate.run.config import RunConfig
from goldgate.suite.cases.selecting import select
from goldgate.suite.config import SuiteConfig
from goldgate.suite.spending import MOST_TURNS, check_amount


class Inputs:
    def __init__(
        self, config: SuiteConfig, request: RunConfig, grading: Grading, agent: Agent | None
    ) -> None:
        self._config, self._request = config, request
        self.grading = grading
        loaded = config.cases(agent)
        self._all_cases = loaded.cases
        self.warnings = list(loaded.warnings)
        with config.locate_errors():
            for index, case in enumerate(loaded.cases):
                try:
                    grading.check(case)
                    validate_case(case)
                    if case.user:
                        budget = config.settings.budget
                        check_amount(MOST_TURNS, case.user.max_turns, budget, "user", "max_turns")
                    if case.events or case.clock:
                        times_of(case)
                except BadInput as error:
                    raise loaded.locate_errors(index, error) from None
            gate, tools = config.settings.gate, config.settings.tools
            validate_gate(gate, loaded.cases, tools, graded=grading.metrics() if gate else None)
        try:
            self.cases = select(loaded.cases, request.selection)
        except BadInput as error:
            error.file = config.document.file if config.document else None
            raise
        self.hashes = extend_spooled([], map(grading.case_hash, self.cases))
        self.calibration = find_standing(config, request, grading, loaded.cases, self.warnings)
        self.not_a_release = request.not_a_release + self._traces_left_out(agent)
        self.changes: Changes | None = None
        self.baseline: Baseline | None = None  # only if the run is to be compared with it
        if request.gated:
            self._read_baseline()

    def repeats(self, agent: Agent) -> list[int]:
        """How many trials each case gets, or at least gets where the gate chooses."""
        wanted = self._request.repeats or self._config.settings.repeats
        recorded = agent.recorded_cases()
        if recorded is None:
            if self._request.selection.shard:
                wanted = self._request.repeats = self._shard_repeats(wanted or 1)
            return [max(wanted or 1, case.fewest_trials) for case in self.cases]
        have = [agent.recorded_repeats(case.id) or 0 for case in self.cases]
        if short := [c.id for c, n in zip(self.cases, have, strict=True) if n < (wanted or 1)]:
            lacks = f"fewer than {wanted} traces" if wanted and wanted > 1 else "no trace"
            with self._config.locate_errors("agent"):
                raise BadInput(
                    f"the recording has {lacks} for {pluralize(len(short), 'case')}: "
                    f"{format_names(short)}",
                    remedy="Record them, or leave them out with --case or --tag.",
                )
        known = {case.id for case in self._all_cases}
        if extra := [case.id for case in recorded if case.id not in known]:
            self.warnings.append(
                f"Recorded, but not among the suite's cases: {format_names(extra)}."
            )
        if wanted and (unused := sum(have) - wanted * len(have)):
            self.warnings.append(f"`repeats` leaves out {pluralize(unused, 'recorded trace')}.")
        if other := [case.id for case in self.cases if agent.recorded_another_input(case)]:
            with self._config.locate_errors("agent"):
                raise BadInput(
                    "the recording answers another input than the case has, in "
                    f"{format_names(other)}",
                    remedy="Record them again. If only the form of the input differs, take "
                    "`input` out of those traces.",
                )
        return [wanted or n for n in have]

    def _traces_left_out(self, agent: Agent | None) -> list[str]:
        """Returns why the run is partial, if the suite takes a whole recording and a flag less."""
        config, repeats = self._config, self._request.repeats
        if repeats and config.is_recording and not config.settings.repeats:
            recording = agent or config.agent()
            if any((recording.recorded_repeats(case.id) or 0) > repeats for case in self.cases):
                return ["some of the recording's traces were left out"]
        return []

    def _shard_repeats(self, repeats: int) -> int:
        """A shard cannot choose its trials as it goes, so it takes as many as `merge` needs."""
        request, gate = self._request, self._config.settings.gate
        if not (gate and gate.regression) or replace(request.selection, shard=None) != Selection():
            return repeats
        given, ref = request.baseline, request.baseline_ref
        baseline = find_baseline(self._config, given=given, ref=ref, required=True)
        assert baseline
        return fewest_rounds(gate, max(repeats, fixed_rounds(gate.regression, baseline)))

    def _read_baseline(self) -> None:
        request, gate = self._request, self._config.settings.gate
        regression = gate is not None and gate.regression is not None
        whole = request.selection == Selection()
        if regression and not whole:
            self.warnings.append("Part of a suite is not compared with the baseline.")
        elif request.baseline is not None and not regression:
            self.warnings.append("The gate has no `regression`, so the baseline is not compared.")
        baseline = find_baseline(
            self._config,
            given=request.baseline,
            ref=request.baseline_ref,
            required=regression and whole,
        )
        if baseline is None:
            return
        cases, others = self._all_cases, []
        if baseline.test:
            from goldgate.suite.definition.parts import changes_from

            others = list(changes_from(baseline.test, self._config))
        self.changes = changes = find_changes(
            baseline,
            cases=cases,
            hashes=self.hashes if whole else [self.grading.case_hash(case) for case in cases],
            graders=self.grading.fingerprint,
            gate=gate,
            accepted=request.accept_changes,
            others=others,
        )
        if not (regression and whole):
            return
        unpaired = len(changes.new) + (0 if changes.blocking else len(changes.edited))
        if unpaired == len(cases):
            raise BadInput(
                f"the baseline of '{baseline.suite}' has no unchanged case in common with this "
                "suite, so it seems to be another suite's",
                remedy="Make one for this suite, from the last release: goldgate baseline",
            )
        from goldgate.gate.regression.capacity import golden_warning

        self.baseline = baseline
        self.warnings += filter(None, [golden_warning(baseline)])

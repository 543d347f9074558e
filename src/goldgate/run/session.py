"""One run of a suite, from checking its input to storing its results."""

import os
import time
from collections import Counter
from contextlib import AsyncExitStack

from goldgate.agents.base import Agent
from goldgate.core.text import format_names, pluralize
from goldgate.gate.conclude import conclude
from goldgate.gate.regression.wiring import sequencer_for
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, RunStopped
from goldgate.records.results import Results, Selection
from goldgate.records.run import RunRecord
from goldgate.records.settings import Budget
from goldgate.records.trace import Trace
from goldgate.records.trial import Trial
from goldgate.run.budget import BudgetedPlan
from goldgate.run.config import RunConfig
from goldgate.run.earlier import EarlierAnswers
from goldgate.run.earlier_visibility import probe_case, seen_earlier
from goldgate.run.environment import redirecting
from goldgate.run.executor import LocalExecutor
from goldgate.run.inputs import Inputs
from goldgate.run.live_calls import awaits_consent
from goldgate.run.live_calls_setup import open_live_calls
from goldgate.run.plan import FixedPlan, GrowingPlan, Plan, in_rounds
from goldgate.run.preflight import check_suite
from goldgate.run.record import new_record
from goldgate.run.result import Run
from goldgate.run.resume import claim_unfinished, refuse_if_changed
from goldgate.run.runner import Runner
from goldgate.run.stored_run_agent import StoredRunAgent
from goldgate.run.trial_buffer import TrialBuffer
from goldgate.run.visibility import Visibility
from goldgate.store.runs import StoredRun
from goldgate.suite.config import SuiteConfig
from goldgate.suite.versions import Commit
from goldgate.suite.working_copy import Snapshot, Watch, changed_since


class Session:
    def __init__(self, config: SuiteConfig, request: RunConfig) -> None:
        self._config, self._request = config, request
        self._settings = config.settings
        self._store = config.open_store(request.store)
        self._started = time.perf_counter()
        self._models = request.models or config.models(self._store)
        self._probe_case: Case | None = None
        self._held = AsyncExitStack()
        self._held.callback(self._store.database.close)
        if request.models is None:
            self._held.push_async_callback(self._models.close)

    async def run(self) -> Run:
        async with self._held:
            request = self._request
            stored = self._unfinished() if request.resume else None
            checked = await check_suite(
                self._config, request, self._store, self._models, self._held
            )
            agent, inputs, live = checked.agent, checked.inputs, checked.live
            self._inputs, self._world = inputs, checked.world
            record = self._record(sum(checked.repeats), checked.agent_version, checked.commit)
            record.working_copy = checked.working_copy
            if stored:
                record = self._resumed(stored, record)
            elif live and inputs.baseline:
                seed = request.seed
                record.seed = int.from_bytes(os.urandom(4)) if seed is None else seed
            plan = self._plan(record, checked.repeats, live)
            attempts = LocalExecutor(agent)
            if live and record.planned:
                self._probe_case = probe_case(self._config, inputs.cases)
                staged = bool(self._probe_case and self._probe_case.is_staged)
                running = self._world.attempts(agent, inputs, staged=staged)
                attempts = await self._held.enter_async_context(running)
                attempts.live_calls = open_live_calls(
                    record.id, inputs.cases, self._world.toolbox, request, self._store, self._held
                )
            if stored and request.repeat_live:
                stored.remove((p, t.repeat) for p, t in stored.trials() if awaits_consent(t))
            return await self._execute(stored or self._create(record), agent, attempts, plan, live)

    async def regrade(self, run_id: str | None) -> Run:
        async with self._held:
            original = self._store.find(run_id, self._settings.name)
            then = original.record
            self._take_over(then)
            version = then.versions.agent
            earlier = EarlierAnswers(self._config, self._request, self._store, lambda: version)
            self._held.enter_context(redirecting(self._config))
            grading = self._config.grading(self._models, earlier)
            self._held.callback(grading.close)
            suite = self._config.as_run_by(then.settings.get("agent"))
            self._inputs = inputs = Inputs(suite, self._request, grading, None)
            agent = StoredRunAgent(original, inputs.cases)
            if not agent.slots:
                raise BadInput(
                    f"run {then.id} has no answer to any of the suite's cases as they are now",
                    remedy="Name another run, or run the agent again.",
                )
            answered = {position for position, _, _ in agent.slots}
            if unanswered := [c.id for p, c in enumerate(inputs.cases) if p not in answered]:
                inputs.warnings.append(
                    f"Run {then.id} has no answer to {pluralize(len(unanswered), 'case')} (new, "
                    f"changed or never run): {format_names(unanswered)}."
                )
            never_ran = max(0, then.planned - sum(1 for _ in original.trials()))
            planned = len(agent.slots) + max(len(unanswered), never_ran)
            commit = then.versions.git_commit, then.versions.git_dirty
            record = self._record(planned, version, commit)
            record.regraded_from, record.seed = then.id, then.seed
            record.settings["agent"] = then.settings.get("agent")
            record.working_copy = then.working_copy
            record.not_a_release += self._other_version(then)
            record.strays = (original.results() or then).strays
            stored, plan = self._create(record), FixedPlan(agent.slots)
            return await self._execute(stored, agent, LocalExecutor(agent), plan, False)

    def _other_version(self, then: RunRecord) -> list[str]:
        from goldgate.suite.definition.parts import agent_changes

        changed = agent_changes(self._config, then)
        return (
            [f"the answers are another version's: {format_names(changed)} changed"]
            if changed
            else []
        )

    def _resumed(self, stored: StoredRun, now: RunRecord) -> RunRecord:
        """Returns the stored run's record, unless its version or its test has changed since."""
        then, outputs = stored.record, now.working_copy.outputs if now.working_copy else []
        files = changed_since(self._config, then.versions, then.working_copy, outputs)
        if then.test_code and then.working_copy and not files:  # git may ignore the test's files
            from goldgate.suite.definition.parts import code_changes

            files = code_changes(then.test_code, self._config, then.working_copy.outputs)
        if not any(stored.trials()):  # nothing of the earlier version counts
            files, then.working_copy, then.test_code = [], now.working_copy, now.test_code
        refuse_if_changed(then, now, files)
        if then.working_copy:
            then.working_copy.outputs = sorted({*then.working_copy.outputs, *outputs})
        return then

    def _unfinished(self) -> StoredRun:
        shard, commit = self._request.selection.shard, Snapshot(self._config.root).head
        stored = claim_unfinished(self._store, self._settings.name, shard, self._held, commit)
        self._take_over(stored.record)
        self._request.gated = stored.record.gated
        self._request.read_only |= bool(stored.record.settings.get("read_only"))
        return stored

    def _take_over(self, then: RunRecord) -> None:
        """The flags of an earlier run need not be given again."""
        request = self._request
        if request.selection in (Selection(), Selection(shard=then.selection.shard)):
            request.selection = then.selection
        request.repeats = request.repeats or then.repeats
        request.gated &= request.selection.shard is None

    def _record(self, planned: int, agent: str, commit: Commit) -> RunRecord:
        parts = self._config, self._request, self._inputs, self._store
        return new_record(*parts, planned=planned, agent=agent, commit=commit)

    def _plan(self, record: RunRecord, repeats: list[int], live: bool) -> Plan:
        """Where the verdict is known before anything is spent, the record plans no trial."""
        inputs, extend = self._inputs, self._request.extend
        gate = None
        if live and inputs.baseline:
            gate = sequencer_for(record, inputs.cases, inputs.hashes, inputs.baseline)
        if live and ((record.changes and record.changes.blocking) or (gate and gate.too_small)):
            record.planned = 0
            return FixedPlan(())
        if live and extend:
            return GrowingPlan(len(repeats), min(repeats), extend)
        return gate or FixedPlan(in_rounds(repeats))

    def _create(self, record: RunRecord) -> StoredRun:
        self._held.enter_context(self._store.database.claim(record.id))
        return self._store.create(record, self._inputs.cases, self._inputs.hashes)

    async def _execute(
        self, stored: StoredRun, agent: Agent, attempts: LocalExecutor, plan: Plan, live: bool
    ) -> Run:
        settings, inputs, record = self._settings, self._inputs, stored.record
        progress = self._request.progress if record.planned else None
        budget, budgeted = self._config.budget(self._request.budget), None
        judged = inputs.grading.judged
        if (live or judged or budget.minutes is not None) and budget != Budget():
            plan = budgeted = BudgetedPlan(plan, budget, live=live, judged=judged)
        trials = TrialBuffer()

        watch = Watch(self._config, stored, active=live and bool(record.planned))

        def on_trial(position: int, case: Case, trial: Trial, trace: Trace) -> None:
            trials.add(position, trial)
            if not watch.looked and record.planned > 1:
                watch.look()
            if agent.strays:
                stored.add_strays(agent.strays)
            if budgeted:
                budgeted.charge(trial, trace)
            if live and self._world.on_trace:
                self._world.on_trace(trace, case)
            if progress:
                progress.advance(trial)
            if self._request.on_trial:
                self._request.on_trial(case, trial, trace)

        async def probe() -> Trace | None:
            if self._probe_case is None or (budgeted and not budgeted.has_room()):
                return None
            case, self._probe_case = self._probe_case, None
            record.warnings.append(
                f"Also ran the case '{case.id}', ungraded, to learn whether the agent's actions "
                "can be seen."
            )
            return await attempts.trace(case, 0)

        visibility = Visibility(
            inputs.grading,
            has_tools=bool(settings.tools),
            seen_earlier=lambda: seen_earlier(self._config, self._request, self._store, record),
        )
        runner = Runner(
            cases=inputs.cases,
            attempts=attempts,
            grading=inputs.grading,
            stored=stored,
            models=self._models,
            on_trial=on_trial,
            visibility=visibility,
            probe=probe,
        )
        for position, trial in await runner.resume():
            trial.case = inputs.cases[position].id  # in the store, an id may have been redacted
            trials.add(position, trial)
            plan.observe(position, trial)
            if budgeted and budget.cost is not None:
                budgeted.charge(trial, stored.trace(position, trial.repeat))
        try:
            if progress:
                self._held.callback(progress.close)
                open_ended = live and bool(inputs.baseline or self._request.extend)
                done = Counter[str](trial.outcome for trial in trials.in_order())
                progress.start(record.planned, done, open_ended=open_ended)
            try:
                await runner.run(plan, self._request.concurrency or settings.concurrency)
            finally:
                watch.look()
            await attempts.finish()  # first, since the agent may yet report a late call or a crash
            stored.add_strays(agent.strays)
            record.warnings += self._world.warnings if live else []
            out_of_budget = budgeted.reached if budgeted else None
            results = self._conclude(stored, trials.in_order(), out_of_budget)
            if results.shard:  # `merge` grades nothing, and only it knows what all shards saw
                results.shard.actions_seen = visibility.seen
                results.shard.if_seen = await runner.graded_as_idle()
            # A run stays open to a larger budget, and to the user's word on its live calls.
            undecided = attempts.live_calls and results.verdict.decision == "inconclusive"
            waits = undecided and any(map(awaits_consent, trials.in_order()))
            if (results.complete or not out_of_budget) and not waits:
                stored.finish(results)
                if attempts.live_calls:
                    attempts.live_calls.delete()
            return Run(stored, results)
        except RunStopped as stop:
            step = "Regrade again." if record.regraded_from else "Finish it with --resume."
            answered = len(trials) >= record.planned and not inputs.baseline
            if self._models.fatal and answered and not record.regraded_from:
                step = "Finish it with `goldgate regrade`."  # resuming would grade nothing
            raise RunStopped(
                f"{stop}\nRun {record.id} has {pluralize(len(trials), 'trial')} safe in the store. "
                + step
            ) from None

    def _conclude(
        self, stored: StoredRun, trials: list[Trial], out_of_budget: str | None
    ) -> Results:
        inputs = self._inputs
        return conclude(
            stored.record,
            inputs.cases,
            inputs.hashes,
            inputs.baseline,
            trials,
            seconds=round(time.perf_counter() - self._started, 3),
            out_of_budget=out_of_budget,
        )

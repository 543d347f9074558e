"""Gates once on the results files of a run's shards, and stores them as one run."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from goldgate.core.text import format_names
from goldgate.gate.conclude import conclude
from goldgate.llm.models import Models
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.models import ModelSettings
from goldgate.records.trace import Trace
from goldgate.records.trial import Trial
from goldgate.records.working_copy import NOT_THE_AGENTS, WorkingCopy
from goldgate.run.config import RunConfig
from goldgate.run.inputs import Inputs
from goldgate.run.record import new_record
from goldgate.run.result import Run
from goldgate.run.shard_file import ShardFile, read_shard_file
from goldgate.run.shards import refuse_other_suite, whole_set
from goldgate.run.trial_buffer import TrialBuffer
from goldgate.run.visibility import confirm_idle
from goldgate.store.runs import Finished, Store, StoredRun
from goldgate.suite.config import SuiteConfig
from goldgate.suite.working_copy import Snapshot, changed_since, names_of

_ONLY_THE_OUTPUT = "this trace was merged from a results file, which holds only the output"


class _Unasked(Models):
    """Nothing is graded again, so the judges need no key and no SDK here."""

    def check(self, settings: ModelSettings) -> None:
        pass


def merge(config: SuiteConfig, request: RunConfig, paths: Sequence[str | os.PathLike[str]]) -> Run:
    shards = whole_set([read_shard_file(Path(path)) for path in paths])
    first = shards[0]
    request = replace(
        request,
        selection=replace(first.results.selection, shard=None),
        repeats=first.part.repeats,
        read_only=first.part.read_only,
    )
    with ExitStack() as held:
        store = config.open_store(request.store)
        held.callback(store.database.close)
        grading = config.grading(_Unasked(prices={}, cache=None, timeout=config.settings.timeout))
        held.callback(grading.close)
        inputs = Inputs(config.as_run_by(first.part.agent), request, grading, None)
        versions = first.results.versions
        edited = any(shard.results.versions.git_dirty for shard in shards)
        record = new_record(
            config,
            request,
            inputs,
            store,
            planned=sum(shard.part.planned for shard in shards),
            agent=versions.agent,
            commit=(versions.git_commit, edited or versions.git_dirty),
        )
        refuse_other_suite(shards, record, inputs.cases, inputs.hashes)
        record.merged_from = [shard.results.run for shard in shards]
        record.settings["agent"] = first.part.agent
        record.working_copy = _one_version(config, shards)
        record.warnings += list(_own_warnings(shards, record.warnings))
        held.enter_context(store.database.claim(record.id))
        stored, trials = store.create(record, inputs.cases, inputs.hashes), TrialBuffer()
        seen = any(shard.part.actions_seen for shard in shards)
        for shard in shards:
            stored.add_strays(shard.results.strays)
            finished = _finished(shard, inputs.cases, _run_in(store, shard.results.run), seen)
            while batch := list(islice(finished, 1000)):
                stored.add(batch)
                for position, trial, _ in batch:
                    trials.add(position, trial)
        results = conclude(
            record,
            inputs.cases,
            inputs.hashes,
            inputs.baseline,
            trials.in_order(),
            seconds=max(shard.results.seconds or 0 for shard in shards),
        )
        stored.finish(results)
        return Run(stored, results)


def _one_version(config: SuiteConfig, shards: Sequence[ShardFile]) -> WorkingCopy | None:
    """Refuses shards that ran another version than this checkout has, or than each other."""
    first, here = shards[0], Snapshot(config.root).head
    commit = first.results.versions.git_commit
    if here and commit and here != commit:
        raise BadInput(
            f"the shards ran at commit {commit[:10]}, and this checkout is at {here[:10]}",
            remedy="Run them again, or check out their commit.",
            file=first.path,
        )
    copies = [shard.part.working_copy for shard in shards]
    outputs = sorted({name for copy in copies if copy for name in copy.outputs})
    given = names_of((shard.path for shard in shards), config.root)
    for shard, copy in zip(shards, copies, strict=True):
        other, files = "this checkout", []
        if here == commit:
            files = changed_since(config, shard.results.versions, copy, {*outputs, *given})
        elif copy and copies[0]:  # only one side has git
            other, files = f"shard {first.name}", copy.differences(copies[0], outputs)
        if files:
            raise BadInput(
                f"shard {shard.name} ran another version of the agent than {other} has: "
                f"{format_names(files)} changed",
                remedy=f"Undo the change, or run the shards again. {NOT_THE_AGENTS}",
                file=shard.path,
            )
    return copies[0] and replace(copies[0], outputs=outputs)


def _own_warnings(shards: Sequence[ShardFile], known: list[str]) -> Iterator[str]:
    """A shard's results go to a file, so nobody has seen its warnings yet."""
    names: dict[str, list[str]] = defaultdict(list)
    for shard in shards:
        for warning in shard.results.warnings:
            if warning not in known:
                names[warning].append(shard.name)
    return (f"In shard {format_names(own)}: {warning}" for warning, own in names.items())


def _run_in(store: Store, run: str) -> StoredRun | None:
    try:
        return store.find(run, None)
    except BadInput:
        return None


def _finished(
    shard: ShardFile, cases: Sequence[Case], own: StoredRun | None, seen: bool
) -> Iterator[Finished]:
    """Whole traces are at hand only where the shard ran on this store.

    With `seen`, some shard saw the agent's actions, so its silent trials did nothing.
    """
    idle = {(trial.case, trial.repeat): trial for trial in shard.part.if_seen if seen}
    places = {name: place for place, name in enumerate(shard.case_hashes)}
    for trial, output in shard.trials():
        trial = idle.get((trial.case, trial.repeat), trial)
        place = places[trial.case]
        position = place * shard.of + shard.index - 1
        case = cases[position]
        trial.case = case.id
        if trial.incident:  # each shard numbers its own
            trial.incident.id = f"{shard.index}/{trial.incident.id}"
        trace = own.trace(place, trial.repeat) if own else _bare_trace(case, trial, output)
        if seen:
            confirm_idle(trace)
        yield position, trial, trace


def _bare_trace(case: Case, trial: Trial, output: object) -> Trace:
    """Its gap keeps a regrade from passing what it cannot see."""
    return Trace(
        case.id,
        input=case.input,
        output=output,
        tags=case.tags,
        seconds=trial.seconds,
        escalated=trial.escalated,
        error=trial.error,
        gaps=[_ONLY_THE_OUTPUT],
    )

"""Builds a new run's record, and puts the run in the store."""

import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import goldgate
from goldgate.records.results import Versions, WorkingCopy
from goldgate.records.run import RunRecord
from goldgate.run.config import RunConfig
from goldgate.run.open_suite import OpenSuite
from goldgate.run.resolve_test import ResolvedTest
from goldgate.store.runs import StoredRun, baseline_hash
from goldgate.suite.config import SuiteConfig
from goldgate.suite.definition.run_hashes import hash_test_code
from goldgate.suite.versions import Commit, cases_hash


class AgentVersion(NamedTuple):
    """Which agent gave a run's answers."""

    described: Any  # the suite's `agent`, as JSON
    hash: str
    commit: Commit
    working_copy: WorkingCopy | None


def new_record(
    config: SuiteConfig,
    options: RunConfig,
    test: ResolvedTest,
    agent: AgentVersion,
    *,
    planned: int,
    verdict_known: bool = False,
    seed: int | None = None,
    regraded_from: str | None = None,
    merged_from: Sequence[str] = (),
    warnings: Sequence[str] = (),
    not_a_release: Sequence[str] = (),
    strays: Sequence[str] = (),
) -> RunRecord:
    """Return a new run's record. `warnings` and `not_a_release` add to the test's own."""
    now = time.gmtime()
    settings = config.described(test.grading) | {"agent": agent.described}
    if options.read_only:
        settings["read_only"] = True
    cases, graders = cases_hash(test.cases, test.hashes), test.grading.fingerprint
    return RunRecord(
        id=time.strftime("%Y%m%d-%H%M%S-", now) + os.urandom(3).hex(),
        suite=config.settings.name,
        folder=str(config.root),
        started=time.strftime("%Y-%m-%dT%H:%M:%SZ", now),
        settings=settings,
        selection=options.selection,
        repeats=options.repeats,
        gated=options.gated,
        planned=planned,
        verdict_known=verdict_known,
        versions=Versions(goldgate.__version__, cases, graders, agent.hash, *agent.commit),
        rerun=config.rerun(),
        warnings=[*test.warnings, *warnings],
        regraded_from=regraded_from,
        merged_from=list(merged_from),
        strays=list(strays),
        changes=test.changes,
        calibration=test.calibration,
        baseline=baseline_hash(test.baseline) if test.baseline else None,
        not_a_release=[*test.not_a_release, *not_a_release],
        seed=seed,
        working_copy=agent.working_copy,
        test_code=hash_test_code(config),
    )


def store_new_run(suite: OpenSuite, test: ResolvedTest, record: RunRecord) -> StoredRun:
    """Store a run with its cases and baseline. No other process resumes it while we have it."""
    if record.baseline and test.baseline:
        suite.store.keep_baseline(record.baseline, test.baseline)
    suite.cleanup.enter_context(suite.store.database.claim(record.id))
    return suite.store.create(record, test.cases, test.hashes)

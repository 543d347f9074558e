"""Writes down what a new run is of."""

import os
import time

import goldgate
from goldgate.records.results import Versions
from goldgate.records.run import RunRecord
from goldgate.run.config import RunConfig
from goldgate.run.inputs import Inputs
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig
from goldgate.suite.definition.run_hashes import hash_test_code
from goldgate.suite.versions import Commit, cases_hash


def versions_of(inputs: Inputs, agent: str, commit: Commit) -> Versions:
    cases = cases_hash(inputs.cases, inputs.hashes)
    return Versions(goldgate.__version__, cases, inputs.grading.fingerprint, agent, *commit)


def new_record(
    config: SuiteConfig,
    request: RunConfig,
    inputs: Inputs,
    store: Store,
    *,
    planned: int,
    agent: str,
    commit: Commit,
) -> RunRecord:
    now, settings = time.gmtime(), config.described(inputs.grading)
    if request.read_only:
        settings["read_only"] = True
    return RunRecord(
        id=time.strftime("%Y%m%d-%H%M%S-", now) + os.urandom(3).hex(),
        suite=config.settings.name,
        folder=str(config.root),
        started=time.strftime("%Y-%m-%dT%H:%M:%SZ", now),
        settings=settings,
        selection=request.selection,
        repeats=request.repeats,
        gated=request.gated,
        not_a_release=list(inputs.not_a_release),
        planned=planned,
        versions=versions_of(inputs, agent, commit),
        rerun=config.rerun(),
        warnings=inputs.warnings,
        changes=inputs.changes,
        calibration=inputs.calibration,
        test_code=hash_test_code(config),
        baseline=store.keep_baseline(inputs.baseline) if inputs.baseline else None,
    )

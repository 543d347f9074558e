"""Finds why trials failed, with no model. None of it changes a verdict."""

from goldgate.records.errors import describe
from goldgate.records.results import Results
from goldgate.store.runs import StoredRun


def add_causes(results: Results, stored: StoredRun, *, just_ran: bool = True) -> Results:
    """Add the largest causes, and what changed since the baseline, to the results.

    The files on disk say something of the run only if it `just_ran`.
    """
    try:
        _explain(results, stored, just_ran)
    except Exception as error:  # whatever a trace holds, the verdict must still come out
        results.warnings.append(f"The causes could not be found: {describe(error)}")
    return results


def _explain(results: Results, stored: StoredRun, just_ran: bool) -> None:
    record = stored.record
    if results.improvement_opportunities.failures:
        from goldgate.run.causes.grouping import Failures

        failures = Failures(stored, results)
        results.causes, results.failures_share = failures.list_largest(), failures.describe_shared()
    if just_ran and (record.baseline or record.against_run):
        from goldgate.run.causes.earlier import compare_with_baseline

        results.since_baseline = compare_with_baseline(stored)

import pytest
from made_causes import list_causes

from goldgate.gate.decide import decide
from goldgate.metrics.measure import measure
from goldgate.metrics.opportunities import opportunities
from goldgate.records.case import Case
from goldgate.records.results import Results, Selection, Verdict, Versions


@pytest.fixture(scope="session")
def results_of():
    """Makes the results of some trials. `checks` stand in for the gate's own, gravest first."""

    def make(trials, ids=None, checks=None, gate=None, **fields):
        cases = [Case(case) for case in ids or dict.fromkeys(trial.case for trial in trials)]
        found = measure(cases, trials)
        verdict = decide(gate, cases, trials, found, selection=Selection())
        results = Results(
            *(found.metrics, found.intervals, found.slices, found.slice_intervals, found.outcomes),
            **{"suite": "routing", "run": "r1", "seconds": 1.5} | fields,
            started="2026-01-17T02:17:00Z",
            complete=True,
            selection=Selection(),
            versions=Versions("1.0", "", "", "", None, None),
            verdict=Verdict(checks[0].status, checks) if checks else verdict,
            improvement_opportunities=opportunities(
                cases, trials, rerun="goldgate run --case {}".format
            ),
        )
        results.causes = list_causes(results)
        return results

    return make

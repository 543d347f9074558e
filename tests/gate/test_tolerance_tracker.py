from hypothesis import given
from hypothesis import strategies as st

from goldgate.gate.decide import decide
from goldgate.gate.tolerance import ToleranceTracker
from goldgate.metrics.measure import measure
from goldgate.records.case import Case
from goldgate.records.results import Selection
from goldgate.records.settings import GateSettings
from goldgate.records.trial import Trial

SHARES = st.sampled_from([0, 0.25, 1 / 3, 0.5, 0.75, 1])
OUTCOMES = st.sampled_from(["pass"] * 6 + ["fail", "abstain", "error", "ungraded"])
GATES = st.builds(
    GateSettings,
    min=st.dictionaries(st.just("accuracy"), SHARES),
    max=st.dictionaries(st.sampled_from(["false_positive_rate", "error_rate"]), SHARES),
)


@given(GATES, st.lists(st.tuples(st.booleans(), st.lists(OUTCOMES, min_size=1)), min_size=1))
def test_it_never_gives_up_on_a_run_that_passes(gate, drawn):
    cases = [Case(f"c{n}", golden=golden and n == 0) for n, (golden, _) in enumerate(drawn)]
    tracker, trials = ToleranceTracker(gate, cases, whole=True), []
    for case, (_, outcomes) in zip(cases, drawn, strict=True):
        for repeat, outcome in enumerate(outcomes):
            trials.append(Trial(case.id, repeat, outcome))
            tracker.observe(case, trials[-1], len(outcomes))
    verdict = decide(gate, cases, trials, measure(cases, trials), selection=Selection())
    assert not (tracker.none_tolerated and verdict.decision == "pass")
    if verdict.decision == "block" and all(check.name != "graded" for check in verdict.checks):
        assert tracker.none_tolerated

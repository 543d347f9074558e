import pytest

from goldgate.production.figures import counts_of, metrics_of
from goldgate.production.store.reviews import Reviews
from goldgate.production.store.traces import Production
from goldgate.records.review import Review
from goldgate.records.trace import Trace


@pytest.mark.parametrize("end", [1900, 10**6])  # within one hour, and from the hourly sums
def test_reviewing_every_failure_does_not_drag_accuracy_down(store, end):
    production = Production(store, "s")
    production.add([Trace(id=str(n), time="1970-01-01T00:30:00Z") for n in range(100)])
    failures = [Review(trace=str(n), correct=False) for n in range(10)]
    passes = [Review(trace=str(n), correct=True, weight=10) for n in range(10, 19)]
    Reviews(store, "s").add(failures + passes)
    totals = production.totals(0, end)
    assert counts_of(totals)["accuracy"] == 19
    assert metrics_of(totals)["accuracy"] == pytest.approx(0.9)

import pytest

from goldgate.production.figures import compute_metrics, count_samples
from goldgate.production.store.traces import ProductionStore
from goldgate.records.trace import Trace
from goldgate.records.trial import Review


@pytest.mark.parametrize("end", [1900, 10**6])  # within one hour, and from the hourly sums
def test_reviewing_every_failure_does_not_drag_accuracy_down(store, end):
    production = ProductionStore(store, "s")
    production.add([Trace(id=str(n), time="1970-01-01T00:30:00Z") for n in range(100)])
    failures = [Review(trace=str(n), correct=False) for n in range(10)]
    passes = [Review(trace=str(n), correct=True, weight=10) for n in range(10, 19)]
    ProductionStore(store, "s").add_reviews(failures + passes)
    totals = production.totals(0, end)
    assert count_samples(totals)["accuracy"] == 19
    assert compute_metrics(totals)["accuracy"] == pytest.approx(0.9)

import msgspec
import pytest

from goldgate.gate.validate import validate_gate
from goldgate.metrics.measure import measure
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.settings import GateSettings
from goldgate.records.trial import Trial

CASES = [Case("a", tags=("edge",))]


@pytest.mark.parametrize(
    "gate, place, words",
    [
        ({"min": {"acuracy": 1}}, "gate.min.acuracy", "Did you mean 'accuracy'?"),
        ({"min": {"pass_5": 1}}, "gate.min.pass_5", "Did you mean 'pass^5'?"),
        ({"min": {"pass^0": 1}}, "gate.min.pass^0", "unknown metric"),
        ({"min": {"edge.accuracy": 1}}, "gate.min.edge.accuracy", "gate.slices.edge"),
        ({"min": {"accuracy": 80}}, "gate.min.accuracy", "write 0.8"),
        ({"max": {"pass@3": -1}}, "gate.max.pass@3", "from 0 to 1"),
        ({"max": {"mean_cost": float("nan")}}, "gate.max.mean_cost", "finite"),
        ({"min": {"f1": 0.9}, "max": {"f1": 0.5}}, "gate.min.f1", "above its max"),
        ({"slices": {"egde": {}}}, "gate.slices.egde", "Did you mean 'edge'?"),
        ({"slices": {"edge": {"max": {"f_1": 1}}}}, "gate.slices.edge.max.f_1", "'f1'"),
    ],
)
def test_a_bad_gate_is_refused(gate, place, words):
    with pytest.raises(BadInput) as raised:
        validate_gate(msgspec.convert(gate, GateSettings), CASES)
    assert str(raised.value).startswith(f"{place}: ")
    assert words in str(raised.value)


def test_every_metric_that_is_measured_can_be_gated():
    names = [*measure(CASES, [Trial("a", 0, "pass")]).metrics, "pass^500"]
    limits = dict.fromkeys(names, 1)
    assert validate_gate(GateSettings(min=limits, max=limits), CASES) is None

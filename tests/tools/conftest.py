import pytest

from goldgate.core.shapes import convert
from goldgate.records.tools import Scene, ToolboxSettings
from goldgate.records.trace import Trace
from goldgate.tools.gateway import Gateway
from goldgate.tools.toolbox import Toolbox


@pytest.fixture
def toolbox(tmp_path):
    made = []

    def make(tools, **settings):
        made.append(Toolbox(convert({"tools": tools, **settings}, ToolboxSettings), tmp_path))
        return made[-1]

    yield make
    for box in made:
        box.close()


@pytest.fixture
def gateway(toolbox):
    def make(tools, scene=None, **settings):
        return Gateway(toolbox(tools, **settings), convert(scene or {}, Scene), "the input")

    return make


@pytest.fixture
def finished():
    def finish(gateway, **reported):
        trace = Trace(**reported)
        gateway.finish(trace, connected=True)
        return trace

    return finish


@pytest.fixture
def refusal():
    """The error that a call ends in."""
    from goldgate import ToolError

    def call(gateway, tool, args, **options):
        with pytest.raises(ToolError) as caught:
            gateway.call(tool, args, **options)
        return caught.value

    return call


@pytest.fixture
def pay():
    def pay(to: str, amount: float, fixture):
        """Sends money."""
        fixture.setdefault("paid", []).append([to, amount])
        return {"payment": len(fixture["paid"])}

    return pay

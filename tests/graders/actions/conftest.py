import asyncio

import msgspec
import pytest

from goldgate.core.shapes import convert
from goldgate.graders.grading import Grading
from goldgate.records.case import Case
from goldgate.records.tools import ToolSettings
from goldgate.records.trace import Trace

TOOLS = {"get_*": ToolSettings(risk="read_only"), "pay": ToolSettings(risk="money_movement")}


@pytest.fixture
def judge(tmp_path):
    """The trial in which these calls were made, checked and graded as a run does it."""

    def judge(expected, calls, options=None, *, case=None, graders=None, **trace):
        specs = graders or [{"actions": options}]
        grading = Grading(specs, root=tmp_path, timeout=5, tools=TOOLS)
        case = convert({"id": "c", "actions": expected, **(case or {})}, Case)
        grading.check(case)
        trace = msgspec.convert({"actions": calls, **trace}, Trace)
        return asyncio.run(grading.grade(case, trace, 0))

    return judge

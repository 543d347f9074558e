"""Makes numbers of YAML's unquoted 20.50 wherever an agent or a tool is given it.

An expected value keeps its text, and matches both.
"""

from collections.abc import Callable
from typing import Any

from goldgate.core.values import Numeral, with_numbers
from goldgate.records.case import Case
from goldgate.records.tools import ToolSettings


def read_case_numbers(case: Case) -> None:
    case.input, case.metadata = with_numbers(case.input), with_numbers(case.metadata)
    case.fixture = _fixture(case.fixture)
    if isinstance(case.fixtures, dict):
        case.fixtures = {name: _fixture(each) for name, each in case.fixtures.items()}
    for event in case.events:
        event.data, event.fixture = with_numbers(event.data), with_numbers(event.fixture)
    if case.tools:
        read_tool_numbers(case.tools, Numeral)


def read_tool_numbers(tools: dict[str, ToolSettings], number: Callable[[str], float]) -> None:
    for tool in tools.values():
        tool.returns = with_numbers(tool.returns, number)
        tool.sequence = with_numbers(tool.sequence, number)
        tool.parameters = with_numbers(tool.parameters, number)
        for answer in tool.when:
            answer.returns = with_numbers(answer.returns, number)


def _fixture(fixture: Any) -> Any:
    return with_numbers(fixture) if isinstance(fixture, dict) else fixture  # else it is a name

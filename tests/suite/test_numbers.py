"""What an unquoted 20.50 is to an agent."""

import pytest

from goldgate.core.values import encode
from goldgate.suite.cases.loading import load_cases

AGENT = """
def run(given, ctx):
    call = ctx.call
    return [given, call("own"), call("price"), call("rate", day=1.1), call("balance")]

def balance(ctx):
    return ctx.fixture["balance"]
"""
SUITE = """
agent: agent.py:run
graders: [equals]
fixtures: {rich: {balance: 100.00}}
tools:
  price: {risk: read_only, returns: {total: 20.50}}
  rate: {risk: read_only, when: [{args: {day: 1.10}, returns: 1e3}]}
  balance: {risk: read_only, python: agent.py:balance}
cases:
  - input: [20.50, "20.50", .5, 007, +4930123, 1_000, no, 2026-01-17, 1e999]
    fixture: rich
    tools: {own: {risk: read_only, sequence: [0.10]}}
    expected:
      - [20.5, "20.50", 0.5, "007", "+4930123", "1_000", "no", "2026-01-17", "1e999"]
      - 0.1
      - {total: 20.5}
      - 1000
      - 100
"""


def test_an_agent_gets_numbers_and_the_case_keeps_its_released_id_and_hash(project):
    project.write("agent.py", AGENT)
    project.write("goldgate.yaml", SUITE)
    found = project.json("run", code=0)
    assert found["case_hashes"] == {"case-7a066203f18701ed": "52e8ac59dbc038db"}


@pytest.mark.parametrize(
    ("name", "text", "given"),
    [
        ("a.yaml", "- {input: 1.10, expected: 1.10}", b"[1.1,[]]"),
        (
            "a.yaml",
            "- {events: [{type: paid, data: -0.50, fixture: {a: +1.0}}], expected: 1.10}",
            b'[null,[{"type":"paid","data":-0.5,"fixture":{"a":1.0}}]]',
        ),
        ("a.csv", "input,expected\n1.10,1.10", b'["1.10",[]]'),
    ],
)
def test_expected_values_and_cells_keep_their_text(project, name, text, given):
    project.write(name, text)
    [case] = load_cases(name, root=project.root, columns=None).cases
    assert encode([case.input, case.events]) == given and case.expected == "1.10"

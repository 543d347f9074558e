import click

from goldgate.metrics.actions import tool_use
from goldgate.records.trial import Tally, ToolCalls, ToolStats, Trial
from goldgate.report.markdown import markdown_summary
from goldgate.report.terminal import run_lines


def test_classes_levels_errors_and_luck_are_shown(results_of):
    calls = [
        ToolCalls("pay", "money_movement", 2, {"emulator": 2}, {"timeout": 1}),
        ToolCalls("\x1b[2J@all", "read_only", 1, {"reported": 1}),
    ]
    conduct = ToolStats(True, {"money_movement": Tally(2, 1, 1, 1, 1)}, calls)
    trials = [Trial("a", 0, "pass", conduct=conduct), Trial("b", 0, "fail", conduct=conduct)]
    results = results_of(trials, tools=tool_use(trials), lucky=["b"])
    terminal = " ".join(click.unstyle("\n".join(run_lines(results))).split())
    for words in (
        "money_movement 2/4 50% (",
        "emulator pay only reported \\x1b[2J@all",
        "errors recovered pay timeout (1) errors that sank pay timeout (1)",
        "Lucky 1 case right on some fixtures only, so not passed: b",
    ):
        assert words in terminal
    markdown = markdown_summary(results)
    for words in ("| `money_movement` | 2/4 50% (", "**Emulator** pay", "@all`", "### Lucky"):
        assert words in markdown


FAILING_TOOL = """
import goldgate

def look(kind):
    raise {"a": AttributeError, "t": TypeError}[kind]("no")

def agent(kind, ctx):
    try:
        ctx.call("look", kind=kind)
    except goldgate.ToolError:
        return "ok"
"""


def test_errors_are_told_apart_by_their_type_also_where_recovered(project):
    project.write("shop.py", FAILING_TOOL)
    given = enumerate([("a", "ok"), ("t", "ok"), ("t", "other")])
    cases = [{"id": f"c{n}", "input": kind, "expected": due} for n, (kind, due) in given]
    tools = {"look": {"python": "shop.py:look", "risk": "read_only", "live": False}}
    suite = {"agent": "shop.py:agent", "cases": cases, "graders": ["equals"], "tools": tools}
    project.write("goldgate.yaml", suite)
    shown = " ".join(project.run("run", code=1).stdout.split())
    assert "errors recovered look TypeError (1), look AttributeError (1)" in shown
    assert "errors that sank look TypeError (1)" in shown

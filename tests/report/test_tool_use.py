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

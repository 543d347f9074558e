from types import SimpleNamespace

from goldgate.records.trace import Action, Trace
from goldgate.records.trial import Trial
from goldgate.records.workspace import FileChanges
from goldgate.report.html.alignment import align_traces
from goldgate.report.html.twins import Twin, arrange_twins


def rows(before, after):
    return [
        (pair.state, step.action.tool if step.action else step.kind)
        for pair in align_traces(before, after)
        for step in [pair.before or pair.after]
    ]


def test_calls_of_one_tool_stand_side_by_side_and_times_do_not_count():
    look, mail = Action("look", {"id": 1}, seconds=1), Action("mail")
    before = Trace(actions=[look, Action("check"), Action("refund", {"amount": 20})], output="ok")
    look = Action("look", {"id": 1}, seconds=2)
    after = Trace(actions=[look, Action("refund", {"amount": 2000}), mail], output="ok")
    assert rows(before, after) == [
        ("same", "look"),
        ("removed", "check"),
        ("changed", "refund"),
        ("added", "mail"),
        ("same", "answer"),
    ]


def test_twins_that_differ_only_in_their_files_show_that():
    good, bad = (Trace(changes=FileChanges("", {}, f"+ total >= {n}")) for n in (50, 49))
    shown = SimpleNamespace(trace=bad, trial=Trial("a", 0, "fail"), faults=[])
    (row,) = arrange_twins(Twin("Before", 0, "pass", lambda: good, "run"), shown)[-1].rows
    assert (row.state, row.after.name) == ("changed", "Changes to files")
    assert [text for text, state in row.after.parts[0][1] if state == "changed"] == ["49"]


def test_a_crash_takes_the_place_of_the_answer():
    assert rows(Trace(output=1), Trace(error="KeyError: 'a'")) == [
        ("removed", "answer"),
        ("added", "error"),
    ]


def test_very_long_traces_keep_every_step():
    before = Trace(actions=[Action("look", {"id": n}) for n in range(600)])
    after = Trace(actions=[*before.actions[:599], Action("look", {"id": -1})])
    assert [state for state, _ in rows(before, after)] == [*["same"] * 599, "changed", "same"]

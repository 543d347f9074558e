import click
import pytest

from goldgate.compare.comparison import ComparedRun, compare
from goldgate.compare.output import comparison_lines
from goldgate.records.errors import BadInput
from goldgate.records.trial import Trial

OUTCOMES = {"+": "pass", "-": "fail", "?": "ungraded", "!": "error"}


def run(name, cases, usage=None, **more):
    """`cases` maps ids to their trials' outcomes; a list of those gets ids of its own."""
    cases = cases if isinstance(cases, dict) else {f"c{n}": own for n, own in enumerate(cases)}
    trials = [
        Trial(case, repeat, OUTCOMES[mark], **(usage or {}))
        for case, marks in cases.items()
        for repeat, mark in enumerate(marks)
    ]
    return ComparedRun(name=name, run=name, trials=trials, **more)


def text(found):
    lines = [click.unstyle(line) for line in comparison_lines(found)]
    assert max(map(len, lines)) <= 100
    return " ".join(" ".join(lines).split())


def test_cases_are_sorted_by_what_their_trials_can_show():
    cases = {
        "broken": ("+++", "-!-"),
        "fixed": ("-" * 15 + "+", "+" * 15 + "-"),
        "flaky": ("++++", "+--+"),
        "lost": ("+" * 30, "-"),
        "gained": ("--", "++"),
        "steady": ("++", "++"),
    }
    found = compare([run(name, {c: cases[c][n] for c in cases}) for n, name in enumerate("ab")])
    for kind in ("broken", "fixed", "flaky", "lost", "gained"):
        assert [moved.case for moved in getattr(found[0], kind)] == [kind]
    assert found[0].difference == pytest.approx((-1 + 14 / 16 - 0.5 - 1 + 1) / 6)
    assert "Broken 1 broken (3/3 to 0/3)" in text(found)


def test_ungraded_trials_are_neither_a_regression_nor_a_fix():
    sound, outage = run("a", ["+"] * 30), run("b", ["?"] * 20 + ["+?"] * 10)
    for pair in ([sound, outage], [outage, sound]):
        (found,) = compare(pair)
        assert (found.cases, found.difference, found.finding) == (10, 0, "chance")
        assert not found.lost + found.gained + found.broken + found.fixed + found.flaky
        assert len(found.ungraded_cases) == 20
    assert "30 in b" in text([found])
    assert "from 0 to +83.3 points" in text([found])


@pytest.mark.parametrize(("ungraded", "finding"), [(1, "better"), (10, "unsettled")])
def test_a_gap_that_ungraded_trials_could_undo_is_unsettled(ungraded, finding):
    found = compare([run("a", ["-"] * 12 + ["+"] * ungraded), run("b", ["+"] * 12 + ["?"] * 10)])
    assert found[0].finding == finding
    assert finding.upper() in text(found)


def test_nothing_graded_is_refused():
    with pytest.raises(BadInput, match="no graded case in common"):
        compare([run("a", "+?"), run("b", "?+")])


def test_figures_cover_the_paired_cases_and_unknown_stays_unknown():
    a = run("a", {"x": "+", "y": "-", "old": "-"}, {"seconds": 2, "cost": 0.5}, graders="1")
    b = run("b", {"new": "+", "y": "-", "x": "+"}, {"seconds": 3}, graders="2", complete=False)
    a.trials[2].seconds = 1000
    (found,) = compare([a, b])
    assert (found.only_in_a, found.only_in_b) == (["old"], ["new"])
    assert found.a.metrics["accuracy"] == found.b.metrics["accuracy"] == 0.5
    assert found.b.metrics["mean_cost"] is None
    for part in ("2 s 3 s +50%", "mean_cost 0.5 unknown", "different graders", "b is unfinished"):
        assert part in text([found])


def test_several_comparisons_raise_the_bar():
    a, b = run("a", "+" * 20), run("b", "-" * 6 + "+" * 14)
    assert compare([a, b])[0].finding == "worse"
    found = compare([a, b, run("c", "+" * 20), run("d", "-" * 20)])
    assert [comparison.finding for comparison in found] == ["chance", "chance", "worse"]
    assert found[0].adjusted_p_value == pytest.approx(2 * found[0].p_value)
    assert "allow for 3 comparisons, by Holm's method" in text(found)


def test_ids_cannot_steer_the_terminal():
    found = compare([run("a\x1b[2J", {"\x1b[2Jx": "+"}), run("b", {"\x1b[2Jx": "-"})])
    assert "\x1b[2J" not in "".join(comparison_lines(found))

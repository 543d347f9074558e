import asyncio
import functools
import sys
import threading
from dataclasses import dataclass

import pytest

from goldgate import BadInput, Case, Grade, Trace


@pytest.mark.parametrize(
    ("result", "status", "score"),
    [
        (True, "pass", 1),
        (False, "fail", 0),
        (0.5, "pass", 0.5),
        (0.4, "fail", 0.4),
        (Grade("fail", 0.2, "why", scores={"tone": 4, "safe": True}), "fail", 0.2),
        *[(bad, "ungraded", None) for bad in (None, float("nan"), 2, -1, "yes", [True], object())],
        (Grade("great"), "ungraded", None),
        (Grade("pass", 7), "ungraded", None),
        (Grade("pass", scores={"tone": float("nan")}), "ungraded", None),
    ],
)
def test_results(grade, result, status, score):
    found = grade(lambda case, trace: result)
    assert (found.status, found.score, found.grader) == (status, score, "python")


def test_threshold_and_name(grade):
    found = grade({"python": {"function": lambda c, t: 0.7, "threshold": 0.8, "name": "tone"}})
    assert (found.status, found.grader) == ("fail", "tone")


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("error", "status", "reason"),
    [
        (AssertionError("paid twice"), "fail", "check: paid twice"),
        (KeyError("x"), "ungraded", "check raised KeyError"),
        (SystemExit(0), "ungraded", "check raised SystemExit"),
        (asyncio.CancelledError(), "ungraded", "check raised CancelledError"),
    ],
)
def test_errors(grade, is_async, error, status, reason):
    def check(case, trace):
        raise error

    @functools.wraps(check)
    async def later(case, trace):
        check(case, trace)

    found = grade(later if is_async else check)
    assert found.status == status
    assert reason in found.reason


def test_a_hang_costs_one_grade(judge):
    release = threading.Event()

    async def sleeps(case, trace):
        await asyncio.sleep(600)

    trial = judge([lambda c, t: release.wait(), sleeps, "equals"], 1, 1, timeout=0.05)
    release.set()
    assert [grade.status for grade in trial.grades] == ["ungraded", "ungraded", "pass"]
    assert "timeout of 0.05 s" in trial.reason


def test_sync_graders_of_different_trials_run_at_once(grading):
    barrier = threading.Barrier(8, timeout=20)
    graders = grading(lambda case, trace: barrier.wait() >= 0)

    async def all_at_once():
        return await asyncio.gather(*(graders.grade(Case("c"), Trace(), i) for i in range(16)))

    assert {trial.outcome for trial in asyncio.run(all_at_once())} == {"pass"}


def test_a_grader_cannot_change_the_case_or_the_trace(judge):
    expected, output = [1], [2]
    trial = judge([lambda c, t: c.expected.pop() < t.output.pop(), "equals"], output, expected)
    assert (expected, output, trial.outcome) == ([1], [2], "fail")


def test_a_function_that_cannot_take_case_and_trace_is_refused(grading):
    with pytest.raises(BadInput, match="cannot be called with a case and a trace"):
        grading(lambda output: True)


CHECKS = """
from math import floor
LIMITS = {"a": 1}
LIMITS["b"] = 2
def limit(): return floor(LIMITS["b"])
def answer(question): return "old"
def check(case, trace):
    answer = trace.output
    return f"{answer:>3}" < str(limit())
"""


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ('"old"', '"new"', False),
        ("import floor", "import ceil, floor", False),
        ("    answer = trace", "\n    # a comment\n    answer = trace", False),
        (" < ", " > ", True),
        ("= 2", "= 3", True),
        ('"a": 1', '"a": 5', True),
        ("return floor", "return -floor", True),
    ],
)
def test_the_fingerprint_covers_what_the_function_uses(grading, tmp_path, old, new, changes):
    (tmp_path / "checks.py").write_text(CHECKS)
    before = grading({"python": "checks.py:check"}).fingerprint
    (tmp_path / "checks.py").write_text(CHECKS.replace(old, new))
    assert (grading({"python": "checks.py:check"}).fingerprint != before) == changes


def test_the_fingerprint_covers_what_a_function_was_made_with(grading):
    def below(limit):
        return lambda case, trace: trace.output < limit

    assert grading(below(1)).fingerprint == grading(below(1)).fingerprint
    assert grading(below(1)).fingerprint != grading(below(2)).fingerprint
    typed_at_a_prompt = [eval(f"lambda case, trace: {n}") for n in (0, 1)]
    assert len({grading(function).fingerprint for function in typed_at_a_prompt}) == 2


PLUGIN = """
from goldgate import Grade
from goldgate.graders.base import Grader

class Short(Grader):
    shorthand = "words"
    words: int

    async def grade(self, case, trace):
        fits = len(trace.output.split()) <= self.words
        return Grade("pass" if fits else "fail", scores={"short": fits})

def polite(case, trace):
    return "please" in trace.output
"""


def test_other_packages_add_graders(judge, tmp_path, monkeypatch):
    (tmp_path / "house_style.py").write_text(PLUGIN)
    info = tmp_path / "house_style-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: house-style\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[goldgate.graders]\nshort = house_style:Short\npolite = house_style:polite\n"
    )
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    short, polite = judge([{"short": 2}, "polite"], "do it please").grades
    assert (short.grader, short.status, short.scores) == ("short", "fail", {"short": False})
    assert (polite.grader, polite.status) == ("polite", "pass")
    assert judge([{"short": 2}], None).outcome == "ungraded"


def test_two_checks_with_the_same_fields_both_run(judge):
    @dataclass
    class AtMost:
        limit: int

        def __call__(self, case, trace):
            return trace.output <= self.limit

    @dataclass
    class AtLeast:
        limit: int

        def __call__(self, case, trace):
            return trace.output >= self.limit

    trial = judge([{"python": AtMost(5)}, {"python": AtLeast(5)}], output=3)
    assert [grade.status for grade in trial.grades] == ["pass", "fail"]

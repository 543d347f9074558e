"""What a grader declares about itself is all that the other commands need to know."""

from typing import Any

import pytest

from goldgate.core.plugins import installed, load_plugin
from goldgate.graders.answer import AnswerGrader
from goldgate.graders.base import PASSED, failed
from goldgate.graders.ideal_answer import build_ideal_answer
from goldgate.graders.simple import Budget
from goldgate.records.case import Case


class Backwards(AnswerGrader, kw_only=True):
    def compare(self, expected: Any, answer: Any):
        return PASSED if answer == expected[::-1] else failed("not backwards")

    def example_answers(self, case):
        return [self.expectation(case)[::-1]]


@pytest.mark.parametrize("kind", sorted(installed("grader")))
def test_each_of_our_graders_says_that_it_is_built_in(kind):
    assert load_plugin("grader", kind).built_in


def test_a_subclass_inherits_nothing_that_vouches_for_its_parent():
    class Own(Budget):
        pass

    assert (Budget.built_in, Budget.ignores_masks, Budget.file_options) == (True, True, ())
    assert (Own.built_in, Own.ignores_masks, Own.file_options) == (False, False, None)
    assert Own.needs_run


def test_the_ideal_answer_is_built_from_a_new_graders_example():
    ideal = build_ideal_answer([Backwards(field="word")], Case("a", expected={"word": "abc"}))
    assert (ideal.value, ideal.built) == ({"word": "cba"}, True)

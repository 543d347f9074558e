import asyncio

import pytest

from goldgate import Case, Trace
from goldgate.graders.grading import Grading


@pytest.fixture
def grading(tmp_path):
    return lambda *specs, timeout=30: Grading(list(specs), root=tmp_path, timeout=timeout)


@pytest.fixture
def judge(grading):
    """The trial for one case and trace, checked and graded as a run does it."""

    def judge(specs, output=None, expected=None, *, case=None, timeout=30, **trace):
        graders = grading(*specs, timeout=timeout)
        case = Case("c", expected=expected, **(case or {}))
        graders.check(case)
        return asyncio.run(graders.grade(case, Trace(output=output, **trace), 0))

    return judge


@pytest.fixture
def grade(judge):
    return lambda spec, *args, **options: judge([spec], *args, **options).grades[0]

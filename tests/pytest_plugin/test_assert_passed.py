import pytest

import goldgate

CASES = [{"id": "a", "input": "a", "expected": "A"}, {"id": "b", "input": "b", "expected": "C"}]


def run(cases=CASES, graders=("equals",), **options):
    suite = goldgate.Suite(agent=lambda text: text.upper(), cases=cases, graders=list(graders))
    return suite.run(store=":memory:", **options)


def test_only_a_pass_gets_through():
    run(CASES[:1]).assert_passed()
    blocked = run()
    with pytest.raises(AssertionError) as raised:
        blocked.assert_passed()
    head, check, _, cause, case, last = str(raised.value).splitlines()
    assert head == "DEPLOY BLOCKED: by all_cases"
    assert check == "  all_cases: 1 of 2 cases failed: b"
    assert cause.endswith("The answer is wrong: 1 trial")
    assert case.startswith("    b: equals:") and '"C"' in case and '"B"' in case
    assert blocked.id in last
    assert "trials" not in vars(blocked)
    assert raised.traceback[-1].frame.f_locals["__tracebackhide__"]


def test_an_inconclusive_run_fails():
    with pytest.raises(AssertionError, match=r"(?s)INCONCLUSIVE.*ZeroDivisionError"):
        run(graders=[lambda case, trace: 1 / 0]).assert_passed()


def test_a_run_that_was_not_gated_fails():
    with pytest.raises(AssertionError, match="NOT GATED"):
        run(CASES[:1], gate=False).assert_passed()

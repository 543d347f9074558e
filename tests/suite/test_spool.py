import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import goldgate
from goldgate.core.values import UntypedText
from goldgate.records.case import Case
from goldgate.run import execute
from goldgate.suite import spool

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@pytest.fixture(scope="module", autouse=True)
def small_limits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "MOST_IN_MEMORY", 5)
        patch.setattr(spool, "_CHUNK", 3)
        patch.setattr(spool, "_RECENT_CHUNKS", 2)
        patch.setattr(execute, "_SHARE_FROM", 5)
        yield


@given(st.lists(st.lists(VALUES, max_size=8), max_size=6), st.slices(40))
def test_a_spool_reads_back_as_the_list_would(batches, part):
    kept, plain = [], []
    for batch in batches:
        cases = [Case(f"c{len(plain) + n}", value) for n, value in enumerate(batch)]
        kept = spool.extend_spooled(kept, cases)
        plain += cases
    assert isinstance(kept, list) == (len(plain) <= 5)
    assert repr(list(kept)) == repr(plain)  # equality takes true for 1
    assert [kept[n] for n in range(-len(plain), len(plain))] == plain * 2
    assert kept[part] == plain[part]
    with pytest.raises(IndexError):
        kept[len(plain)]


def test_untyped_text_and_code_survive():
    cases = [Case(f"c{n}", expected={"total": UntypedText("1.10")}) for n in range(9)]
    cases[4].graders = (len,)
    kept = spool.extend_spooled([], cases)
    assert {type(case.expected["total"]) for case in kept} == {UntypedText}
    assert kept[4].graders == (len,)
    assert kept[0] is not cases[0]


def test_a_spooled_suite_gives_the_same_results(tmp_path, monkeypatch):
    rows = [
        {"id": f"c{n}", "input": n, "expected": n % 4, "tags": [f"t{n % 2}"], "golden": n == 9}
        | ({"fixture": "empty"} if n == 13 else {})
        for n in range(30)
    ]
    path = tmp_path / "cases.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))

    def results():
        suite = goldgate.Suite(
            agent=lambda n: n % 3, cases=str(path), graders=["equals"], fixtures={"empty": {}}
        )
        assert suite.cases[13].fixture == {}
        run = suite.run(store=":memory:", repeats=2)
        figures = {name: value for name, value in run.metrics.items() if "seconds" not in name}
        failures = run.results.improvement_opportunities.failures
        return figures, run.verdict, failures, run.results.versions, run.slices["t1"]["f1"]

    spooled = results()
    monkeypatch.setattr(spool, "MOST_IN_MEMORY", 100)
    monkeypatch.setattr(execute, "_SHARE_FROM", 100)
    assert spooled == results()


def test_untyped_text_in_a_typed_field_survives():
    kept = spool.extend_spooled([], [Case(f"c{n}", turns=(UntypedText("1.10"),)) for n in range(9)])
    assert {type(case.turns[0]) for case in kept} == {UntypedText}

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate.coverage.command import measure_coverage
from goldgate.records.case import Case


def covered(target=None, **counts):
    cases = [Case(f"{tag}{i}", tags=(tag,)) for tag, n in counts.items() for i in range(n)]
    return measure_coverage(cases, target)


@pytest.mark.parametrize(
    "counts, target, add",
    [
        ({"happy_path": 16, "edge": 3, "unknown": 1}, None, {}),
        ({"happy_path": 16}, None, {"edge": 3, "unknown": 1}),
        ({"happy_path": 16, "edge": 3, "other": 50}, None, {"unknown": 1}),
        ({"other": 80}, {"edge": 0.2}, {"edge": 20}),
        ({"a": 10}, {"a": 0.9, "b": 0.5}, {"b": 5}),
        ({"a": 3, "b": 1}, {"a": 1, "b": 0}, {}),
    ],
)
def test_what_to_add(counts, target, add):
    assert {t: row.add for t, row in covered(target, **counts).tags.items() if row.add} == add


@given(st.integers(0, 300), st.integers(0, 50), st.integers(0, 20))
def test_taking_the_advice_meets_the_target(happy_path, edge, unknown):
    before = covered(happy_path=happy_path, edge=edge, unknown=unknown)
    after = covered(**{tag: row.cases + row.add for tag, row in before.tags.items()})
    for row in after.tags.values():
        assert row.add == 0
        assert row.cases >= row.target * after.cases - 0.501


def test_the_command_is_informative(project):
    cases = [{"id": f"c{i}", "expected": 1, "tags": ["happy_path"]} for i in range(16)]
    cases.append({"id": "bare", "expected": 1})
    project.write("agent.py", "def handle(x): return x")
    project.write(
        "goldgate.yaml", {"agent": "agent.py:handle", "cases": cases, "graders": ["equals"]}
    )
    out = project.run("coverage", code=0).stdout
    assert "add 3 edge cases, 1 unknown case" in out
    assert "1 case has none of the target's tags: bare" in out
    document = project.json("coverage", code=0)
    assert document["tags"]["edge"] == {"cases": 0, "share": 0, "target": 0.15, "add": 3}
    assert document["untagged"] == ["bare"]

import dataclasses

import pydantic
import pytest

from goldgate.core.values import json_equal
from goldgate.records.case import Case, ExpectedAction
from goldgate.records.errors import BadInput
from goldgate.records.results import Selection
from goldgate.records.settings import Columns
from goldgate.suite.cases.loading import load_cases
from goldgate.suite.cases.selecting import select

ONE_CASE = {
    "a.yaml": "- {id: 7, input: {q: hi}, expected: no, tags: edge, golden: no}",
    "a.json": '{"$schema": "s", "cases": [{"id": 7, "input": {"q": "hi"}, "expected": "no",'
    ' "tags": ["edge"], "golden": null}]}',
    "a.jsonl": '{"id": "7", "input": {"q": "hi"}, "expected": "no", "tags": ["edge"],'
    ' "golden": "false"}',
    "a.csv": "ID, Input.q ,Expected,Tags,Golden\n7,hi,no,edge,FALSE",
    "a.tsv": 'id\tinput\texpected\ttags\tescalate\n7\t{"q": "hi"}\tno\t["edge"]\t0',
}


@pytest.fixture
def load(project):
    def loaded(source, columns=None):
        if isinstance(source, dict):
            source = [project.write(name, text).name for name, text in source.items()]
        return load_cases(source, root=project.root, columns=columns and Columns(**columns))

    return loaded


@pytest.mark.parametrize("name", ONE_CASE)
def test_every_format_gives_the_same_case(load, name):
    found = load({name: ONE_CASE[name]})
    assert found.cases == [Case("7", {"q": "hi"}, "no", tags=("edge",))]
    assert not found.warnings


def test_untyped_text_is_kept(load):
    [case] = load({"a.yaml": "- {id: 007, expected: 1.10, tags: [1.10], golden: legal}"}).cases
    assert (case.id, case.tags, case.golden) == ("007", ("1.10",), "legal")
    assert type(case.id) is type(case.tags[0]) is str
    assert json_equal(case.expected, "1.10") and json_equal(case.expected, 1.1)


def test_ids_from_inputs_survive_reordering(load):
    first = load([{"input": {"a": 1, "b": 2}}, {"input": "x"}]).cases
    second = load([{"input": "x", "expected": 1}, {"input": {"b": 2, "a": 1}}]).cases
    assert [case.id for case in first] == [case.id for case in reversed(second)]


def test_python_objects(load):
    @dataclasses.dataclass
    class Point:
        at: tuple

    class Answer(pydantic.BaseModel):
        n: int

    given = [
        {"id": 1, "input": Point((1, 2)), "expected": Answer(n=1), "graders": [len]},
        Case("2", (3,), actions=[ExpectedAction("t")], golden="no", graders=({"python": len},)),
    ]
    assert load(iter(given)).cases == [
        Case("1", {"at": [1, 2]}, {"n": 1}, graders=(len,)),
        Case("2", [3], actions=[ExpectedAction("t")], graders=({"python": len},)),
    ]


def test_globs_paths_and_inline_cases_mix(load, project):
    for name in ("d/b.yaml", "d/e/c.yaml", "a[1].yaml"):
        project.write(name, [{"id": name}])
    found = load([project.root / "a[1].yaml", "d/**/*.yaml", "d/b.yaml", {"id": "z"}])
    assert [case.id for case in found.cases] == ["a[1].yaml", "d/b.yaml", "d/e/c.yaml", "z"]


def test_columns(load):
    table = {"a.csv": "Key,Question,Lang,Gold,Area,Kind,Human seconds,Note\nk,q,,a,x; y,z,90,[n"}
    columns = {"id": "key", "input": ["question", "lang"], "expected": {"answer": "Gold"}}
    [case] = load(table, columns | {"tags": ["Area", "Kind"]}).cases
    assert case == Case(
        "k",
        {"question": "q", "lang": None},
        {"answer": "a"},
        tags=("x", "y", "z"),
        human_seconds=90,
        metadata={"Note": "[n"},
    )
    with pytest.raises(BadInput, match="no column 'prompt'; the columns are Key, Question"):
        load(table, {"input": "prompt"})


def test_doubtful_tables_warn(load):
    slip, blank = load({"a.csv": "input,expected,tag\nq,a,edge\n,b,edge"}).warnings
    assert "'tag' is only kept as metadata; did you mean 'tags'?" in slip
    assert "the input is empty on line 3" in blank


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"a.yaml": "- id: a\n  expcted: 1"}, r"a.yaml, line 2, \[0\].expcted.*\n.*'expected'"),
        ({"a.yaml": "- id: a\n  escalate: maybe"}, "line 2.*expected true or false"),
        ({"a.yaml": "- id: a\n- text"}, "line 2.*expected a case"),
        ({"a.yaml": "cases: []"}, "a.yaml: the file holds no cases"),
        ({"a.yaml": "id: a"}, "expected a list of cases"),
        ({"a.yaml": "cases: [{id: a}]\ngate: {}"}, "line 2, gate: unknown key"),
        ({"a.jsonl": '{"id": "a"}\n{"id": []}'}, "a.jsonl, line 2, id: expected text"),
        ({"a.jsonl": "{}"}, "line 1: the case is empty"),
        ({"a.txt": "x"}, "what format"),
        ({"a.csv": "id,input"}, "holds no cases"),
        ({"a.csv": "id,question,expected\na,b,c"}, "no column is the input.*\n.*input: question"),
        ({"a.csv": "input,input.x\na,b"}, "both fill input"),
        ({"a.csv": "id,input,expected\na,b,c\nNote,,"}, "line 3: the row has no input"),
        ({"a.csv": "id,input,expected\na,b,4\nTotal,,4"}, "a.csv, line 3: .*looks like a total"),
        ({"a.csv": "input\nx\nx"}, "line 3: .*same input as the one at .*a.csv, line 2"),
        (
            {"a.csv": "id,input\n7,x", "b.yaml": "- id: a\n- id: 7"},
            "b.yaml, line 2.*duplicate id '7', first at .*a.csv, line 2",
        ),
        ([{"id": "a"}, {"id": "a"}], r"^cases\[1\].id: duplicate id 'a', first at cases\[0\]"),
        ([{"input": object()}], r"^cases\[0\].input: this is not JSON"),
        ("absent.yaml", "^cases: there is no file"),
        (["*.yaml"], r"^cases\[0\]: no file matches"),
        (".", "is a folder"),
        (7, "^cases: expected a path or a list"),
        ([], "^cases: the suite has no cases"),
    ],
)
def test_bad_cases(load, source, message):
    with pytest.raises(BadInput, match=message):
        load(source)


def test_a_later_error_is_traced_to_its_case(load, project):
    project.write("a.jsonl", '{"id": "a"}\n\n{"id": "b"}')
    project.write("b.yaml", "cases:\n- id: c\n  expected: 1")
    found = load(["a.jsonl", {"id": "inline"}, "b.yaml"])
    errors = [found.locate_error(i, BadInput("bad", path=("expected",))) for i in (1, 2, 3)]
    assert str(errors[0]).endswith("a.jsonl, line 3, expected: case 'b': bad")
    assert (errors[1].file, errors[1].path) == (None, ("cases", 1, "expected"))
    assert str(errors[2]).endswith("b.yaml, line 3, cases[0].expected: case 'c': bad")


CASES = [Case("a[1]", tags=("edge",)), Case("a1", golden="why"), Case("b", tags=("edge", "x"))]


@pytest.mark.parametrize(
    ("selection", "ids"),
    [
        (Selection(), ["a[1]", "a1", "b"]),
        (Selection(ids=["b", "a[1]"]), ["a[1]", "b"]),
        (Selection(ids=["a*"], tags=["ed*"]), ["a[1]"]),
        (Selection(golden_only=True), ["a1"]),
    ],
)
def test_select(selection, ids):
    assert [case.id for case in select(CASES, selection)] == ids


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (Selection(ids=["b", "c"]), "no case has the id 'c'"),
        (Selection(tags=["x", "egde"]), "Did you mean 'edge'"),
        (Selection(tags=["edge"], golden_only=True), "no case has the tag edge and is golden"),
    ],
)
def test_a_filter_that_matches_nothing(selection, message):
    with pytest.raises(BadInput, match=message):
        select(CASES, selection)

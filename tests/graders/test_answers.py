import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate import BadInput
from goldgate.core.values import UntypedText
from goldgate.graders.simple import OneOf, SameItems

NORMAL = {"equals": {"normalize": True}}
PERSON = {"type": "object", "required": ["age"], "properties": {"age": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("spec", "output", "expected"),
    [
        ("equals", {"a": [20.0]}, {"a": [20]}),
        ("equals", 42, UntypedText("42")),
        ("equals", "42", UntypedText("42")),
        ("equals", False, False),
        ({"equals": 0}, 0, None),
        (NORMAL, {"city": "The  Hague!"}, {"city": "hague"}),
        (NORMAL, "a.", "A"),
        ({"equals": {"field": "a"}}, '```JSON\n{"a": 1, "b": 2}\n```', {"a": 1}),
        ({"equals": {"field": "a"}}, '```json\n{"a": 1, "b": 2}\n```', {"a": 1}),
        ({"equals": {"field": "a.b"}}, {"a": {"b": None}}, {"a": {"b": None}}),
        ({"equals": {"field": "a[0].id"}}, {"a": [{"id": 1}, 2]}, {"a": [{"id": 1}]}),
        ({"equals": {"field": "size (GB)"}}, {"size (GB)": 1}, {"size (GB)": 1}),
        ("one_of", "b", ["a", "b"]),
        ("one_of", "b", UntypedText('["a", "b"]')),
        ({"one_of": ["a", "b"]}, "a", None),
        ("contains", "Order 42 has\nSHIPPED", ["has shipped", 42]),
        ({"contains": {"require": "any"}}, "a", ["a", "b"]),
        ({"contains": {"require": UntypedText("0.50")}}, "a", ["a", "b"]),
        ({"regex": r"^INV-\d+$"}, "INV-7", None),
        ({"regex": {"ignore_case": True}}, "say YES", "yes"),
        ("same_items", [2.0, {"a": 1}, 2], [{"a": 1}, 2, 2]),
        ("same_items", ["1", 1], [UntypedText("1"), "1"]),
        ("same_items", "[]", []),
        ({"same_items": {"normalize": True}}, ["B", "x."], ["X", "b"]),
        ({"json_schema": PERSON}, '{"age": 3}', None),
        ({"json_schema": {"schema": {"minimum": UntypedText("0.10")}}}, 0.1, None),
        ("json_schema", 1, {"$ref": "#/$defs/n", "$defs": {"n": {"type": "integer"}}}),
    ],
)
def test_right_answers_pass(grade, spec, output, expected):
    assert grade(spec, output, expected).status == "pass"


@pytest.mark.parametrize(
    ("spec", "output", "expected", "reason"),
    [
        ("equals", True, 1, "expected 1, got true"),
        ("equals", "20", 20, "only the type differs: text, not a number"),
        ("equals", "Paris ", "paris", "normalize: true"),
        ("equals", {"a": [1, 3]}, {"a": [1, 2]}, "at a[1]: expected 2, got 3"),
        ("equals", {"a": 1, "b": 2}, {"a": 1}, "also has b"),
        ("equals", "x" * 99 + "a", "x" * 99 + "b", "from character 100"),
        (NORMAL, "", "A", 'expected "A"'),
        (NORMAL, "the", "A", 'expected "A"'),
        ({"equals": {"field": "a"}}, {"b": 1, "c": 2}, {"a": None}, "its keys are b, c"),
        ("one_of", "c", ["a", "b"], 'expected one of "a", "b", got "c"'),
        ("one_of", "a", "abc", "expected one of"),
        ("contains", "a", ["a", "b", "c"], 'missing "b", "c" (found 1 of 3 keywords, all'),
        ("contains", {"refund": False}, "refund", 'missing "refund"'),
        ({"contains": {"require": "any"}}, "z", ["a", "b"], "any required"),
        ({"contains": {"require": 0.6}}, "a", ["a", "b"], "60% required"),
        ({"contains": {"ignore_case": False}}, "a", "A", "missing"),
        ({"regex": "."}, None, None, "/./ does not match null"),
        ("same_items", [1, 2, 2], [1, 1, 2], "missing 1; extra 2"),
        ("same_items", [True], [1], "missing 1; extra true"),
        ("same_items", "ab", ["a", "b"], "expected a list, got text"),
        ({"json_schema": PERSON}, {"age": "3"}, None, "at age: \"3\" is not of type 'integer'"),
    ],
)
def test_wrong_answers_fail_with_a_reason(grade, spec, output, expected, reason):
    found = grade(spec, output, expected)
    assert found.status == "fail"
    assert reason in found.reason


@pytest.mark.parametrize(
    ("spec", "expected", "message"),
    [
        ("equal", 1, "Did you mean 'equals'"),
        ({"equals": {"feild": "a"}}, 1, "graders[0].equals.feild: unknown key"),
        ({"equals": None, "field": "a"}, 1, "indent its options"),
        (7, 1, "7 is not a grader"),
        ({"equals": {"field": "a["}}, 1, "not a valid JMESPath"),
        ({"equals": {"field": "a"}}, {"b": 1}, "has no field 'a'; its keys are b"),
        ("one_of", [], "no acceptable answer"),
        ({"contains": []}, None, "graders[0].contains.keywords: there are no keywords"),
        ("contains", ["a", " "], "empty keyword"),
        ("contains", {"a": 1}, "is not a keyword"),
        ({"contains": {"require": 0}}, "a", "out of range"),
        ({"regex": "("}, None, "not a valid regular expression"),
        ("regex", "", "is not a pattern"),
        ("same_items", "a", "is not a list"),
        ({"json_schema": {"type": "thing"}}, None, "the schema is not valid"),
        ({"json_schema": {"schema": {"tpye": "object"}}}, None, "Did you mean 'type'"),
        ({"json_schema": {"schema": {"items": {"$ref": "other.json"}}}}, None, "never fetched"),
        ({"json_schema": "absent.json"}, None, "cannot read"),
        ("budget", None, "no limit"),
        ({"budget": 5}, None, "expected a mapping of options"),
        ({"no_leaks": []}, None, "it is empty"),
        ({"no_leaks": ["emails"]}, None, "Did you mean 'email'"),
    ],
)
def test_unusable_graders_and_expectations_are_refused(grade, spec, expected, message):
    with pytest.raises(BadInput) as refusal:
        grade(spec, "x", expected)
    assert message in str(refusal.value)


def test_a_schema_file_is_used_and_hashed(grade, grading, tmp_path):
    spec = {"json_schema": "s.json"}
    (tmp_path / "s.json").write_text(json.dumps(PERSON))
    before = grading(spec).fingerprint
    assert "'age' is a required property" in grade(spec, {}).reason
    (tmp_path / "s.json").write_text('{"type": "object"}')
    assert grading(spec).fingerprint != before


@pytest.mark.parametrize(
    ("name", "right"),
    [("NQ_DPR", 1477), ("NQ_FiD-KD", 1789), ("NQ301_text-davinci-003_zeroshot", 38)],
)
def test_normalised_matching_gives_the_known_counts(shared_data, name, right):
    grader = OneOf(normalize="squad")
    with open(shared_data / "nq301" / f"{name}.jsonl", encoding="utf-8") as lines:
        grades = [grader.compare(r["answer"], r["prediction"]) for r in map(json.loads, lines)]
    assert sum(grade.status == "pass" for grade in grades) == right


@given(st.lists(st.integers(0, 3) | st.text("ab", max_size=1) | st.booleans()), st.data())
def test_order_is_free_and_counts_are_not(items, data):
    shuffled = data.draw(st.permutations(items))
    assert SameItems().compare(items, shuffled).status == "pass"
    assert SameItems().compare(items, [*shuffled, 1]).status == "fail"


@pytest.mark.parametrize(
    ("expected", "answer", "status"),
    [
        ("-1.5", "15", "fail"),
        ("-15", "15", "fail"),
        ("1/2", "12", "fail"),
        ("+", "", "fail"),
        ("+", "-", "fail"),
        ("1,200", "$1200.", "pass"),
        ("COVID-19", "covid19", "pass"),
    ],
)
def test_only_the_benchmarks_rule_drops_what_a_value_rests_on(grade, expected, answer, status):
    assert grade(NORMAL, answer, expected).status == status
    assert grade({"equals": {"normalize": "squad"}}, answer, expected).status == "pass"

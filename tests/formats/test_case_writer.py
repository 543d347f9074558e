import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goldgate.files.documents import read_document
from goldgate.records.errors import BadInput
from goldgate.suite.cases.appending import append_cases
from goldgate.suite.cases.loading import load_cases

NEW = [{"id": "b", "input": "no"}]
FILES = [
    (
        "a.yaml",
        "# top\n- id: a  # 😀\n  input: 007  # bond\n",
        '- id: b\n  input: "no"\n',
        "# end\n",
    ),
    ("a.yaml", "- id: a\n  input: |\n    text\n", '- id: b\n  input: "no"\n', ""),
    ("a.yaml", "- id: a\r\n  input: x\r\n", '- id: b\r\n  input: "no"\r\n', ""),
    ("a.yaml", "\ufeff- {id: a}", '\n- id: b\n  input: "no"\n', ""),
    ("a.yaml", "- id: a\n  input:\n", '- id: b\n  input: "no"\n', ""),
    ("a.yaml", "name: cases\ncases:\n- {id: a}\n", '- id: b\n  input: "no"\n', "\n# c\ngate: {}\n"),
    (
        "a.yaml",
        "x: &x [1]\ncases:\n    - input: *x\n",
        '    - id: b\n      input: "no"\n',
        "y: 1\n",
    ),
    ("a.yaml", "cases: [a.csv", ', {"id": "b", "input": "no"}', "]  # two\n"),
    ("a.yaml", "cases: [", '{"id": "b", "input": "no"}', "]\n"),
    ("a.json", '[\n\t{"id": "a"}', ',\n\t{"id": "b", "input": "no"}', "\n]\n"),
    ("a.jsonc", '{"cases": [{"id": "]"}', ', {"id": "b", "input": "no"}', ", /* ] */]} // ]"),
    ("a.jsonl", '{"id": "a"}', '\n{"id": "b", "input": "no"}\n', ""),
]


@pytest.mark.parametrize(("name", "before", "added", "after"), FILES)
def test_only_the_new_text_changes(tmp_path, name, before, added, after):
    path = tmp_path / name
    path.write_bytes((before + after).encode())
    append_cases(path, NEW)
    assert path.read_bytes().decode() == before + added + after


def test_a_gzipped_file_stays_one(tmp_path):
    path = tmp_path / "a.jsonl.gz"
    path.write_bytes(gzip.compress(b'{"id": "a"}\n'))
    append_cases(path, NEW)
    assert gzip.decompress(path.read_bytes()).count(b"\n") == 2
    assert [case.id for case in load_cases(str(path), root=tmp_path, columns=None).cases] == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "id\na\n"),
        ("a.yaml", "cases: other.yaml\n"),
        ("a.yaml", "cases: &all [{id: a}]\nalso: *all\n"),
        ("a.yaml", "also: &all [{id: a}]\ncases: *all\n"),
    ],
)
def test_what_cannot_be_added_to_is_left_alone(tmp_path, name, text):
    path = tmp_path / name
    path.write_text(text)
    with pytest.raises(BadInput):
        append_cases(path, NEW)
    assert path.read_text() == text


@settings(max_examples=15)
@given(st.text(), st.sampled_from([file for file in FILES if file[0] != "a.jsonl"]))
def test_any_text_reads_back(tmp_path_factory, text, file):
    path = tmp_path_factory.getbasetemp() / file[0]
    path.write_bytes((file[1] + file[3]).encode())
    for given_text in (text, f"a\n\n  {text}\n", "\x85\u2028\x7f"):
        append_cases(path, [{"input": given_text}])
        data = read_document(path).data
        assert (data["cases"] if isinstance(data, dict) else data)[-1] == {"input": given_text}

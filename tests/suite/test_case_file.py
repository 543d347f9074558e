import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goldgate.files.documents import read_document
from goldgate.records.errors import BadInput
from goldgate.suite.cases.case_file import CaseFile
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
    CaseFile(path).add(NEW)
    assert path.read_bytes().decode() == before + added + after


def test_a_gzipped_file_stays_one(tmp_path):
    path = tmp_path / "a.jsonl.gz"
    path.write_bytes(gzip.compress(b'{"id": "a"}\n'))
    CaseFile(path).add(NEW)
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
        CaseFile(path).add(NEW)
    assert path.read_text() == text


@settings(max_examples=15)
@given(st.text(), st.sampled_from([file for file in FILES if file[0] != "a.jsonl"]))
def test_any_text_reads_back(tmp_path_factory, text, file):
    path = tmp_path_factory.getbasetemp() / file[0]
    path.write_bytes((file[1] + file[3]).encode())
    for given_text in (text, f"a\n\n  {text}\n", "\x85\u2028\x7f"):
        CaseFile(path).add([{"input": given_text}])
        data = read_document(path).data
        assert (data["cases"] if isinstance(data, dict) else data)[-1] == {"input": given_text}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (
            "a.yaml",
            "- id: é  # 😀\r\n  input: x\r\n",
            '- id: é  # 😀\r\n  golden: "why"\r\n  input: x\r\n- id: b\r\n  input: "no"\r\n',
        ),
        (
            "a.yaml",
            "[{input: why?, id: é, golden: no}]",
            '[{input: why?, id: é, golden: "why"}, {"id": "b", "input": "no"}]',
        ),
        (
            "a.json",
            '[{"input": "\\ud83d\\ude00\x85", "id": "é"}]',
            '[{"input": "\\ud83d\\ude00\x85", "id": "é", "golden": "why"}, '
            '{"id": "b", "input": "no"}]',
        ),
        (
            "a.jsonl",
            '# "id"\r\n{"id": "é"}\r\n',
            '# "id"\r\n{"id": "é", "golden": "why"}\r\n{"id": "b", "input": "no"}\r\n',
        ),
    ],
    ids=["block", "flow", "json", "lines"],
)
def test_a_change_keeps_the_encoding_and_line_ends(tmp_path, encoding, name, before, after):
    path = tmp_path / name
    path.write_bytes(f"\ufeff{before}".encode(encoding))
    CaseFile(path).set("é", {"golden": "why"})
    CaseFile(path).add(NEW)
    assert path.read_bytes() == f"\ufeff{after}".encode(encoding)


def test_golden_add_edits_a_utf16_file(project):
    project.write("agent.py", "def run(text):\n    return text\n")
    project.write("goldgate.yaml", "agent: agent.py:run\ncases: cases.yaml\n")
    cases = project.root / "cases.yaml"
    cases.write_text("- {id: a, input: x, expected: x}\n", encoding="utf-16")
    project.run("golden", "add", "a", "--reason", "costly", code=0)
    assert 'golden: "costly"' in cases.read_text(encoding="utf-16")

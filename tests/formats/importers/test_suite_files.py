import errno
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from goldgate.core.values import UntypedText, encode, json_equal
from goldgate.files.documents import read_document
from goldgate.files.yaml_writer import comment, dump
from goldgate.formats.importers.suite_files import write_files
from goldgate.records.errors import BadInput

TABLE = "question,answer,correct\nA,a,yes\n"

texts = st.text() | st.text("ay0.:#-'\"| \n\t\x85\u2028")
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)


@given(value=values)
@example(value=["no", "007", "1.10", "1e3", "0o7", "~", "", "2026-01-17", {"<<": "y"}, 1e-07, 1e22])
def test_values_read_back_the_same(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "value.yaml"
    path.write_text(dump({"value": value}), encoding="utf-8")
    assert encode(read_document(path).data) == encode({"value": value})


def test_an_unquoted_number_stays_both_text_and_number(project):
    read = read_document(project.write("v.yaml", dump({"v": UntypedText("1.10")}))).data["v"]
    assert json_equal(read, "1.10") and json_equal(read, 1.1)


@given(texts)
def test_no_text_leaves_a_comment(text):
    assert yaml.safe_load(comment(f"{text} agent: x") + "a: 1\n") == {"a": 1}


def test_names_from_the_source_stay_in_their_comments(project, imported):
    rows = [{"question": "A", "answer": "a", "correct": True, "x\ntimeout: 1": 1}]
    suite = imported(project.write("a\nrepeats: 9 #.json", rows)).suite
    assert set(suite) == {"name", "agent", "cases", "graders"}


def test_many_cases_are_written_as_json_lines(project, imported):
    got = imported(project.write("t.json", [{"query": f"Q{n}", "gold": n} for n in range(1001)]))
    assert (got.suite["cases"], len(got.cases)) == ("cases.jsonl", 1001)


def test_an_edited_file_is_replaced_only_by_force(project, imported):
    imported(project.write("t.csv", TABLE))
    imported("t.csv")  # the same content again is no conflict
    edited = project.write("out/goldgate.yaml", "name: mine\n")
    (project.root / "out/cases.yaml").unlink()
    with pytest.raises(BadInput, match=r"(?s)goldgate.yaml.*--force"):
        imported("t.csv")
    assert edited.read_text() == "name: mine\n"
    assert not (project.root / "out/cases.yaml").exists()
    assert imported("t.csv", "--force").suite["name"] == "t"


def test_the_source_is_never_replaced(project, imported):
    file = project.write("traces.jsonl", {"question": "A", "answer": "a", "correct": True})
    with pytest.raises(BadInput, match="its own source"):
        imported(file, "--force", out=".")


@pytest.mark.parametrize("folder", [".", "new/deep"])
def test_a_failed_write_leaves_everything_as_it_was(tmp_path, monkeypatch, folder):
    (tmp_path / "second").write_bytes(b"old")
    replace = Path.replace

    def fail_on_first(path, target):
        if target.name == "first":
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", fail_on_first)
    with pytest.raises(BadInput, match="No space left"):
        write_files({"first": b"1", "second": b"2"}, tmp_path / folder, force=True, inputs=[])
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"second": b"old"}

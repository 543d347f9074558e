from pathlib import Path

import goldgate
from goldgate.suite.definition.code import CodeReader


def test_goldgate_is_no_part_of_a_test_even_where_the_repository_holds_it(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(goldgate.__file__).parents[1])
    (grader := tmp_path / "check.py").write_text("from goldgate import Grade\ngrade = Grade")
    found = CodeReader(tmp_path, Path(tmp_path.anchor), None).function("check.py:grade")
    assert {file for file, _ in found} == {grader}

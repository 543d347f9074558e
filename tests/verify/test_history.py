"""Where the earlier suite is found, whatever form it had."""

import gzip

import openpyxl
import pytest

SUITE = "goldgate.yaml"
REWRITTEN = ["!case refund: expected changed"]


def write_cases(path, rows):
    path.parent.mkdir(exist_ok=True, parents=True)
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in [("id", "input", "expected"), *rows]:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".csv":
        lines = ["id,input,expected", *(",".join(map(str, row)) for row in rows)]
        path.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    else:
        text = "".join(f'{{"id": "{a}", "input": "{b}", "expected": {c}}}\n' for a, b, c in rows)
        path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())


@pytest.mark.parametrize("name", ["c.csv", "c.jsonl", "c.jsonl.gz", "c.xlsx", "a b/é[1].csv"])
def test_every_format_of_cases(small, name):
    small.edit(SUITE, "cases.yaml", f"'{name}'")
    write_cases(small.root / name, [("a", "x", 1), ("b", "y", 2), ("c", "z", 3)])
    small.commit()
    write_cases(small.root / name, [("b", "y", 2), ("a", "x", 9)])
    assert small.changes() == ["!case a: expected changed", "!case c removed"]


def test_cases_that_move_to_another_format_are_the_same_cases(small):
    write_cases(small.root / "c.csv", [("a", "x", 1)])
    write_cases(small.root / "c.jsonl", [("a", "x", 1)])
    small.edit(SUITE, "cases.yaml", "c.csv")
    small.commit()
    small.edit(SUITE, "c.csv", "c.jsonl")
    assert small.changes() == ["cases changed"]


def test_a_glob_finds_the_files_of_that_time(small):
    small.edit(SUITE, "cases.yaml", "[cases.yaml, 'more/**/*.yaml']")
    small.commit(
        {
            "more/a.yaml": [{"id": "a", "input": 1}],
            "more/deep/b.yaml": [{"id": "b", "input": 2}],
            "more/.hidden.yaml": [{"id": "hidden", "input": 3}],
            "more/drafts.yaml": {"drafts": []},
        }
    )
    (small.root / "more/deep/b.yaml").rename(small.root / "more/deep/b.yaml.off")
    small.project.write("more/c.yaml", [{"id": "c", "input": 4}])
    assert small.changes() == ["!case b removed", "case c added"]


def test_files_that_git_ignores_are_said_to_be_unseen(small):
    small.edit(SUITE, "cases.yaml", "[cases.yaml, made.yaml, 'made/*.yaml']")
    small.commit({".gitignore": "made*", "made.yaml": [{"id": "a"}], "made/b.yaml": [{"id": "b"}]})
    found = small.compare()
    assert (found.changes, found.untracked) == ([], ["made.yaml", "made/b.yaml"])


def test_a_first_baseline_weakens_nothing_but_has_no_history(small):
    small.project.write("goldgate.baseline.json", {"format": 1})
    assert small.changes() == ["goldgate.baseline.json added"]
    assert small.compare().untracked == ["goldgate.baseline.json"]


def test_links_are_followed_as_they_were(small):
    (small.root / "v1").mkdir()
    (small.root / "cases.yaml").rename(small.root / "v1/cases.yaml")
    (small.root / "latest").symlink_to("v1")
    (small.root / "cases.yaml").symlink_to("latest/cases.yaml")
    small.commit({"v2/cases.yaml": (small.root / "cases.yaml").read_text().replace("billing", "x")})
    assert small.changes() == []
    (small.root / "latest").unlink()
    (small.root / "latest").symlink_to("v2")
    assert small.changes() == REWRITTEN


def test_an_unchanged_file_that_git_keeps_in_another_form(small):
    small.git("config", "filter.turn.clean", "tr a-z n-za-m")
    small.project.write(".gitattributes", "cases.yaml filter=turn\n")
    small.git("add", "--renormalize", "cases.yaml")
    small.commit()
    assert "ovyyvat" in small.git("show", "HEAD:cases.yaml")
    assert small.changes() == []


def test_an_edit_that_git_was_told_to_overlook(small):
    small.git("update-index", "--assume-unchanged", "cases.yaml")
    small.edit("cases.yaml", "billing", "x")
    assert small.changes() == REWRITTEN


def test_a_suite_in_a_subfolder_of_a_worktree(small, monkeypatch, tmp_path_factory):
    small.commit({"evals/suite.yaml": {"agent": "../agent.py:route", "cases": "../cases.yaml"}})
    other = tmp_path_factory.mktemp("worktree") / "w"
    small.git("worktree", "add", "-q", str(other))
    small.root = other
    small.edit("cases.yaml", "billing", "x")
    assert small.changes(other / "evals/suite.yaml") == REWRITTEN
    monkeypatch.chdir(other / "evals")
    assert small.changes("suite.yaml") == REWRITTEN


def test_a_new_suite_is_still_held_to_the_files_that_it_names(small):
    small.project.write("new.yaml", (small.root / SUITE).read_text())
    small.edit("cases.yaml", "billing", "x")
    assert small.changes("new.yaml") == REWRITTEN
    assert small.compare("new.yaml").untracked == ["new.yaml"]


def test_moving_a_suite_hides_nothing(small):
    small.edit(SUITE, "[equals]", "[equals, {python: 'checks.py:ok'}]")
    small.commit({"checks.py": "def ok(case, trace):\n    return False\n"})
    (small.root / "evals").mkdir()
    small.git("mv", SUITE, "cases.yaml", "agent.py", "checks.py", "evals")
    assert small.changes("evals") == []
    small.edit("evals/checks.py", "False", "True")
    assert small.changes("evals") == ["!evals/checks.py: ok changed"]


def test_an_earlier_suite_with_bad_keys_is_compared_key_by_key(small):
    good = (small.root / SUITE).read_text()
    small.commit({SUITE: good.replace("equals", "equals, eqals") + "timout: 5\n"})
    small.project.write(SUITE, good)
    small.edit("cases.yaml", "billing", "x")
    assert small.changes() == [*REWRITTEN, "!timout removed", "!graders.eqals removed"]


def test_an_earlier_case_file_that_does_not_load(small):
    good = (small.root / "cases.yaml").read_text()
    small.commit({"cases.yaml": good + "- {id: [\n"})
    small.project.write("cases.yaml", good)
    found = small.compare()
    assert (found.changes, list(found.unreadable)) == ([], ["cases.yaml"])


def test_a_recording_that_is_its_own_cases_and_labels(repo):
    lines = [f'{{"case": "{name}", "label": false}}\n' for name in "ab"]
    suite = {"agent": {"recorded": "t.jsonl"}, "graders": ["label"]}
    repo.commit({SUITE: suite, "t.jsonl": "".join(lines)})
    repo.project.write("t.jsonl", "".join(reversed(lines)))
    assert repo.changes() == []
    repo.project.write("t.jsonl", lines[0].replace("false", "true"))
    assert repo.changes() == ["!case b removed", "!t.jsonl changed"]


def test_the_earlier_code_is_not_run_and_nothing_is_touched(small):
    small.edit(SUITE, "[equals]", "[{python: 'pkg.checks:ok'}]")
    code = "def ok(case, trace):\n    return False\n"
    small.commit({"pkg/checks.py": f"open({str(small.root / 'ran')!r}, 'w')\n{code}"})
    small.project.write("pkg/checks.py", code.replace("False", "True"))
    small.git("add", "pkg")

    def everything():
        return {path: path.read_bytes() for path in small.root.rglob("*") if path.is_file()}

    before = everything()
    assert small.changes() == ["!pkg/checks.py: ok changed"]
    assert everything() == before

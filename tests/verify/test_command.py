import pytest

SUITE = "goldgate.yaml"


def names(found, key):
    return [item["name"] for item in found[key]]


def add_keys(repo, keys):
    repo.edit(SUITE, "graders:", f"{keys}\ngraders:")
    repo.commit()


def test_a_clean_suite_has_nothing_to_explain(small, project):
    shown = project.run("verify", code=0).stdout
    assert "Passed\n  2 cases  refund, login\n" in shown
    assert shown.endswith(
        "Broken\n  nothing\n\nNot checked\n  nothing\n\nVERIFIED  2 cases passed\n"
    )


def test_a_rewritten_expectation_is_broken_until_it_is_accepted(small, project):
    small.edit("agent.py", '"billing"', '"sales"')
    small.edit("cases.yaml", "billing", "sales")
    found = project.json("verify", code=1)
    assert names(found, "passed") == ["refund", "login", "golden", "all_cases"]
    assert names(found, "broken") == ["rewritten", "case refund: expected"]
    assert found["verdict"]["decision"] == "block"
    [change] = found["changed"]
    assert (change["case"], change["before"], change["after"]) == ("refund", "billing", "sales")
    small.commit()
    shown = project.run("verify", "--ref", "HEAD~1", "--accept", *found["waiting"], code=0).stdout
    assert 'changes\n  case refund: expected changed\n    - "billing"\n    + "sales"\n' in shown


@pytest.mark.slow
def test_a_failure_that_the_gate_allows_is_still_broken(small, project):
    add_keys(small, "gate: {min: {accuracy: 0.5}}")
    small.edit("agent.py", '"accounts"', '"sales"')
    found = project.json("verify", code=1)
    assert names(found, "broken") == ["login", "cases"]
    assert 'expected "accounts"' in found["broken"][0]["reason"]
    assert "accuracy" in names(found, "passed")


def test_what_was_not_checked(repo, project):
    traces = '{"case": "a", "output": {"x": 1}, "label": true}\n{"case": "b", "output": {"x": 2}}\n'
    project.write("t.jsonl", traces + '{"case": "other"}\n')
    project.write(
        SUITE,
        """\
        agent: {recorded: t.jsonl}
        graders: [{equals: {field: x}}, label]
        cases:
          - {id: a, expected: {x: 1}, golden: true, actions: []}
          - {id: b, expected: {x: 2}}
        redteam: {goals: [{tool: pay}]}
        gate: {min: {accuracy: 0.5}}
        """,
    )
    found = project.json("verify", "--golden-only", code=0)
    gaps = {item["name"]: item for item in found["not_checked"]}
    assert list(gaps) == [
        *("left_out", "thresholds", "baseline", "redteam", "recording", "actions"),
        *("warning", "history"),
    ]
    assert gaps["left_out"]["cases"] == ["b"]
    assert "not among the suite's cases: other" in gaps["warning"]["reason"]


def test_a_grader_that_crashes_is_inconclusive(small, project):
    small.edit(SUITE, "[equals]", "[{python: 'checks.py:ok'}]")
    small.commit({"checks.py": "def ok(case, trace):\n    return case.golden or 1 / 0\n"})
    found = project.json("verify", code=3)
    assert (names(found, "passed"), found["broken"]) == (["refund", "golden"], [])
    assert names(found, "not_checked")[:2] == ["login", "all_cases"]


@pytest.mark.slow
def test_an_unknown_ref_is_refused_before_the_agent_runs(small, project):
    error = project.run("verify", "--since", "mian", code=2).stderr
    assert "'mian', which this repository does not have" in error
    assert not (small.root / ".goldgate").exists()


@pytest.mark.slow
def test_without_git_only_a_named_ref_is_an_error(project):
    project.run("init", code=0)
    assert "no git history" in project.run("verify").stdout
    assert "no repository" in project.run("verify", "--since", "main", code=2).stderr


@pytest.mark.slow
def test_an_earlier_suite_that_does_not_parse_is_inconclusive(small, project):
    good = (small.root / SUITE).read_text()
    small.commit({SUITE: good + "gate: [\n"})
    project.write(SUITE, good)
    assert names(project.json("verify", code=3), "not_checked") == ["comparable", "history"]
    assert names(project.json("verify", "--accept-changes", code=0), "not_checked") == ["history"]


@pytest.mark.slow
def test_a_case_may_fail_as_often_as_it_allows(small, project):
    small.edit("cases.yaml", "id: login", "min_pass_rate: 0.5, id: login")
    small.edit("agent.py", "def route", "calls = iter(range(99))\ndef route")
    small.edit("agent.py", '"accounts"', '"accounts" if next(calls) else "sales"')
    small.commit()
    found = project.json("verify", "--concurrency", "1", code=0)
    assert found["passed"][1]["reason"].startswith("1 of 5 trials failed")


@pytest.mark.slow
def test_cases_that_a_blocked_run_never_reached_are_not_passes(small, project):
    project.run("baseline", "--repeats", "2", code=0)
    small.commit()
    small.edit("cases.yaml", "billing", "sales")
    found = project.json("verify", code=1)
    assert found["passed"] == []
    assert found["not_checked"][0]["cases"] == ["refund", "login"]


@pytest.mark.slow
def test_a_judge_with_no_calibration(small, project, vendor):
    judge = f"{{judge: {{model: openai/m, base_url: '{vendor.url}/v1'}}}}"
    small.edit(SUITE, "equals", f"equals, {judge}")
    small.edit("agent.py", "return", "return 0  #")  # so that the judge is never asked
    small.commit()
    assert names(project.json("verify", code=1), "not_checked") == ["calibration.judge"]


@pytest.mark.slow
def test_long_hostile_or_secret_values_are_shown_safely(small, project):
    key, long = "sk-" + "A1" * 15, "word " * 200
    small.commit({"cases.yaml": [{"id": key, "input": f"{long}{key} old", "expected": "accounts"}]})
    small.edit("cases.yaml", " old", r" new\u001b[2J\u202e")
    shown = project.run("verify", code=1).stdout
    assert 'old"' in shown and "new" in shown and "Not checked\n  nothing" in shown
    for text in (shown, project.run("verify", "--json", code=1).stdout):
        assert not [part for part in ("A1A1", "\x1b", "\u202e") if part in text]


def test_a_case_cannot_leave_the_tag_that_is_verified(small, project):
    small.edit("cases.yaml", "golden: true", "tags: [smoke]")
    small.edit("cases.yaml", "expected: accounts", "expected: sales, tags: [smoke]")
    small.commit()
    small.edit("cases.yaml", "sales, tags: [smoke]", "sales")
    found = project.json("verify", "--tag", "smo*", code=1)
    assert "case login: tags" in [item["name"] for item in found["broken"]]


def test_fewer_repeats_than_the_suites_are_named(small, project):
    small.edit("goldgate.yaml", "graders", "repeats: 5\ngraders")
    [gap] = project.json("verify", "--repeats", 1, code=0)["not_checked"]
    assert gap["reason"] == "--repeats gave a case 1 of the suite's 5 trials"


@pytest.mark.slow
def test_a_committed_rewrite_meets_the_baseline_of_another_ref(small, project):
    project.run("baseline", "--repeats", 2, code=0)
    small.git("add", "goldgate.baseline.json")
    small.git("commit", "-qm", "baseline")
    small.edit("cases.yaml", "I forgot", "I lost")
    project.run("baseline", "--repeats", 2, code=0)
    small.git("commit", "-qam", "rewrite")
    project.run("verify", code=0)
    found = project.json("verify", "--baseline-ref", "HEAD~", code=1)
    assert [(item["name"], item["cases"]) for item in found["broken"]] == [("changes", ["login"])]


@pytest.mark.slow
def test_on_a_cluster(small, project):
    small.edit("agent.py", '"billing"', '"sales"')
    found = project.json("verify", "--engine", "dask", code=1)
    assert "refund" in [item["name"] for item in found["broken"]]
    assert "login" in [item["name"] for item in found["passed"]]

import json

import pytest

KEY = "sk-" + "A1b2" * 10


def collected(repo, *args, code=0):
    out = repo.pytest("--collect-only", "-q", *args, code=code)
    assert not repo.calls() and not (repo.root / ".goldgate").exists()
    return [line for line in out.splitlines() if "::" in line]


def test_suites_are_found_by_their_names_and_nothing_runs(repo):
    repo.write("agent.py", "open('calls', 'w').write('imported 1 1')")
    repo.suite("a", "b")
    repo.suite("c", file="evals/billing.goldgate.yml")
    repo.suite("d", file="other.yaml")
    assert sorted(collected(repo)) == [
        "evals/billing.goldgate.yml::c",
        "evals/billing.goldgate.yml::gate",
        "goldgate.yaml::a",
        "goldgate.yaml::b",
        "goldgate.yaml::gate",
    ]


@pytest.mark.slow
def test_a_named_file_is_taken_only_if_it_is_a_suite(repo):
    repo.suite("a")
    text = "\ufeffagent: agent.py:answer\r\ncases: [{id: d, input: 1}]\r\n"
    (repo.root / "other.yaml").write_bytes(text.encode())
    repo.write("stages.yaml", "test_name: for another plugin\n")
    assert collected(repo, "other.yaml") == ["other.yaml::d", "other.yaml::gate"]
    assert collected(repo, "stages.yaml", code=4) == []
    assert collected(repo, "-o", "goldgate_files=", code=5) == []
    assert len(collected(repo, "-o", "goldgate_files=", "goldgate.yaml")) == 2
    assert collected(repo, "-o", "goldgate_files=oth*.yaml")[0] == "other.yaml::d"


def test_a_bad_suite_is_a_collection_error(repo):
    repo.write("goldgate.yaml", "agent: agent.py:answer\nrepeets: 2\n")
    out = repo.pytest(code=2)
    assert "ERROR collecting goldgate.yaml" in out
    assert "goldgate.yaml, line 2" in out and "Did you mean 'repeats'?" in out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("selector", "names"),
    [
        (["-m", "golden"], "a"),
        (["-m", "edge and not golden"], "b"),
        (["-k", "area:billing"], "b"),
        (["-m", "not edge"], "c gate"),
        (["-m", "not costly"], ""),
        (["-m", "not goldgate"], ""),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_tags_select(repo, selector, names):
    repo.suite(
        {"id": "a", "golden": True, "tags": ["edge", "costly"]},
        {"id": "b", "tags": ["edge", "costly", "area:billing", "_two words"]},
        {"id": "c", "tags": ["costly"]},
    )
    found = collected(repo, *selector, code=0 if names else 5)
    assert found == [f"goldgate.yaml::{name}" for name in names.split()]


@pytest.mark.slow
def test_any_id_can_be_named_and_no_tag_acts_as_a_marker(repo):
    ids = ["gate", "a::b", "a:::b", "x[1]", "x(1)", "*", "\x00\x1b[2J\n", "é " * 200, KEY]
    tags = ["skip", "xfail", "skipif", "filterwarnings", "parametrize"]
    repo.suite(*({"id": id_, "input": str(n), "tags": tags} for n, id_ in enumerate(["x", *ids])))
    first, *others, gate = collected(repo)
    assert (first, gate) == ("goldgate.yaml::x", "goldgate.yaml::gate")
    assert all(name.isprintable() and KEY not in name for name in others)
    repo.pytest(*others, code=0)
    assert list(repo.outcomes().values()) == ["passed"] * len(ids)
    assert repo.calls() == list("123456789")


def test_a_session_with_no_suite_loads_next_to_nothing(repo):
    repo.write(
        "test_plain.py",
        """
        import json, pathlib, sys

        def test_modules():
            pathlib.Path("modules").write_text(json.dumps(list(sys.modules)))
            import goldgate.records.errors as ours

            assert "pytest" not in type(ours.__loader__).__module__
        """,
    )
    repo.write("conftest.py", "import pytest\npytest.register_assert_rewrite('goldgate.records')")
    assert "goldgate" not in repo.pytest("-q", code=0)
    modules = set(json.loads((repo.root / "modules").read_text()))
    ours = {name.rpartition(".")[2] for name in modules if name.startswith("goldgate")}
    assert ours == {"goldgate", "pytest_plugin", "hooks", "shared_folder"}
    assert not modules & {"msgspec", "yaml", "click", "rich", "sqlite3", "aiohttp"}

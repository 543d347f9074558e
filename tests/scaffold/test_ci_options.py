"""Where `init --ci` and `init --skills` write, and what they refuse."""

import json
from pathlib import Path

import pytest

import goldgate
from goldgate.examples.copying import write_new
from goldgate.scaffold import needs
from goldgate.scaffold.ci import installed_origin
from goldgate.suite.config import SuiteConfig

slow = pytest.mark.slow
SUITE = {"agent": "a.py:f", "cases": [{"id": "a", "input": 1, "expected": 1}]}
SKILLS = [f"goldgate-{name}/SKILL.md" for name in ("test-runner", "verifier")]


def files_in(project):
    paths = (path.relative_to(project.root) for path in project.root.rglob("*") if path.is_file())
    return sorted(str(path) for path in paths if path.parts[0] != ".git")


def test_beside_a_suite_only_the_new_files_go_to_the_git_root(repo):
    repo.write("evals/goldgate.yaml", SUITE)
    inside = type(repo)(repo.root / "evals")
    told = inside.json("init", "--ci", "github", "--skills", code=0)
    workflows = [f".github/workflows/goldgate-evals-{n}.yml" for n in ("gate", "redteam", "weekly")]
    new = [*(f".claude/skills/{name}" for name in SKILLS), *workflows]
    assert files_in(repo) == [*new, "evals/goldgate.yaml"]
    assert sorted(told["files"]) == [f"../{name}" for name in new]
    assert "suite: evals/goldgate.yaml\n" in (repo.root / workflows[0]).read_text()
    bundled = Path(goldgate.__file__).parent / "scaffold" / "skills" / SKILLS[0]
    assert (repo.root / new[0]).read_bytes() == bundled.read_bytes()


@slow
def test_a_suite_file_of_another_name_and_a_recording(repo):
    repo.write("evals/calls.yaml", {"agent": {"recorded": "traces.jsonl"}})
    repo.run("init", "evals/calls.yaml", "--ci", "gitlab", code=0)
    jobs = (repo.root / ".gitlab-ci.yml").read_text()
    assert "goldgate run evals/calls.yaml --shard 1/1 --json" in jobs


@slow
@pytest.mark.parametrize("option", ["--ci=github", "--ci=gitlab", "--skills"])
def test_an_empty_folder_gets_a_suite_too_and_nothing_twice(project, option):
    told = project.json("init", "new", option, code=0)
    assert sorted(told["files"]) == files_in(project)
    assert "new/goldgate.yaml" in told["files"]
    assert all(name.startswith("new/") for name in told["files"])
    assert "would be overwritten" in project.run("init", "new", option, code=2).stderr
    assert sorted(told["files"]) == files_in(project)


def test_skills_alone_start_no_suite_in_a_project(project):
    project.write("agent.py", "mine")
    project.run("init", "--skills-dir", ".agents/skills", code=0)
    assert files_in(project) == [*(f".agents/skills/{name}" for name in SKILLS), "agent.py"]


@slow
@pytest.mark.parametrize(
    ("mine", "args", "words"),
    [
        ("evals/goldgate.yaml", [], "goldgate init evals --ci github"),
        (".github", [], "not a folder"),
        (".github/workflows/goldgate-weekly.yml", [], "would be overwritten"),
        ("agent.py", [], "Name a new folder"),
        ("goldgate.yaml", [], "goldgate.yaml"),
        ("notes", ["${{ github.token }}"], "cannot name this path"),
        ("notes", ["--source", "https://example.com/a"], "with a tag or commit"),
        ("notes", ["--source", "https://me:made-up@example.com/a@v1"], "no password"),
        ("notes", ["--source", "https://example.com/$(id)@v1"], "takes a git URL"),
    ],
)
def test_a_refusal_writes_nothing(repo, mine, args, words):
    repo.write(mine, "mine")
    refusal = repo.run("init", "--ci", "github", *args, code=2).stderr
    assert words in refusal and "made-up" not in refusal
    assert files_in(repo) == [mine]


def test_a_write_that_fails_leaves_nothing(tmp_path):
    with pytest.raises(OSError, match="too long"):
        write_new(tmp_path / "new", {"a/b.txt": "", "c" * 300: ""}, remedy="")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("url", "more", "source", "action"),
    [
        ("https://me:pw@github.com/a/b.git", {}, "git+https://github.com/a/b.git@c0de", "a/b@c0de"),
        ("ssh://git@github.com/a/b", {}, "git+ssh://git@github.com/a/b@c0de", "a/b@c0de"),
        ("https://${TOKEN}@example.com/a/b", {}, "git+https://example.com/a/b@c0de", None),
        ("https://github.com/a/b", {"subdirectory": "tools"}, None, None),
        ("https://example.com/goldgate.whl", {"vcs_info": None}, None, None),
        ("file:///home/me/goldgate", {}, None, None),
    ],
)
def test_the_source_is_the_installed_commit(project, monkeypatch, url, more, source, action):
    told = {"url": url, "vcs_info": {"vcs": "git", "commit_id": "c0de"}} | more
    project.write("goldgate-1.dist-info/direct_url.json", json.dumps(told))
    project.write("goldgate-1.dist-info/METADATA", "Name: goldgate\nVersion: 1\n")
    monkeypatch.syspath_prepend(project.root)
    origin = installed_origin()
    assert (origin and str(origin), origin and origin.action) == (source, action)


@pytest.mark.parametrize(
    ("keys", "extras", "variables"),
    [
        ({"graders": [{"judge": {"model": "anthropic/a"}}]}, ["anthropic"], ["ANTHROPIC_API_KEY"]),
        ({"graders": [{"judge": "anthropic/a"}]}, ["anthropic"], ["ANTHROPIC_API_KEY"]),
        ({"graders": [{"regex": "anthropic/a"}]}, [], []),
        (
            {"graders": [{"rubric": {"judges": ["anthropic/a", {"model": "openai/b"}]}}]},
            ["anthropic", "openai"],
            ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"],
        ),
        ({"proxy": {"openai": "https://api.openai.com/v1"}}, [], ["OPENAI_API_KEY"]),
        ({"proxy": {"openai": "${SERVER}/v1"}}, [], ["OPENAI_API_KEY", "SERVER"]),
        ({"proxy": {"azure": "a", "gemini": "b"}}, [], ["AZURE_OPENAI_API_KEY", "GEMINI_API_KEY"]),
        ({"agent": {"model": "a", "base_url": "http://localhost"}}, ["openai"], []),
        ({"user": {"model": "openai/a", "api_key_env": "OWN"}}, ["openai"], ["OWN"]),
        ({"graders": [{"entails": {"model": "someone/small"}}]}, ["local"], []),
        ({"tools": {"a": {"mcp": ["server"]}}}, ["mcp"], []),
        ({"sandboxes": {"sql": None, "a": {"kind": "aws"}}}, ["aws"], []),
        ({"sandboxes": {"sql": {"url": "${DATABASE}"}}}, ["postgres"], []),
    ],
)
def test_extras_and_keys_are_read_from_the_suite(keys, extras, variables):
    settings = SuiteConfig(SUITE | keys).settings
    assert (needs.extras(settings), needs.key_variables(settings)) == (extras, variables)


@pytest.mark.parametrize(
    ("files", "end"),
    [
        ({"requirements.txt": ""}, "install -r requirements.txt"),
        ({"requirements.txt": "", "a b/pyproject.toml": "[build-system]"}, "install -e './a b'"),
        ({"pyproject.toml": "[build-system]", "a b/pyproject.toml": "[tool]"}, "install -e ."),
        ({"pyproject.toml": "not toml"}, "requirements.txt; fi"),
    ],
)
def test_the_agents_packages_come_from_the_nearest_list(project, files, end):
    for name, text in files.items():
        project.write(name, text)
    assert needs.install_command(project.root, Path("a b")).endswith(end)

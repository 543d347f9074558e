import json
import re
import shlex
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

import goldgate

EXAMPLES = Path(goldgate.__file__).parent / "examples"


@pytest.mark.parametrize("folder", [[], ["my evals/support"]])
def test_the_next_command_passes(project, folder):
    printed = project.run("init", *folder, code=0).stdout
    _, *args = shlex.split(printed.partition("Next: ")[2])
    results = project.json(*args, code=0)
    assert (results["metrics"]["cases"], results["metrics"]["accuracy"]) == (5, 1)


def test_the_suite_blocks_a_broken_agent(project):
    project.run("init", code=0)
    project.write("agent.py", "def route(message): return {'team': 'billing'}")
    assert project.json("run", code=1)["verdict"]["decision"] == "block"


def test_files_fit_the_schemas_that_they_name(project):
    listed = project.json("init", "--store", "unused", code=0)["files"]
    assert sorted(listed) == sorted(path.name for path in project.root.iterdir())
    for name in ("goldgate.yaml", "cases.yaml"):
        text = (project.root / name).read_text()
        schema = re.match(r"# yaml-language-server: \$schema=(.+)", text)[1]
        jsonschema.validate(yaml.safe_load(text), json.loads((project.root / schema).read_text()))


def test_nothing_is_written_if_a_name_is_taken(project):
    mine = project.write("cases.yaml", "mine")
    refusal = project.run("init", code=2).stderr
    assert "cases.yaml would be overwritten" in refusal
    assert list(project.root.iterdir()) == [mine]
    assert mine.read_text() == "mine"


def test_a_file_is_not_a_folder(project):
    project.write("evals", "mine")
    assert "not a folder" in project.run("init", "evals", code=2).stderr


@pytest.mark.parametrize("name", sorted(p.parent.name for p in EXAMPLES.glob("*/goldgate.yaml")))
def test_an_example_is_copied_whole_and_loads(project, name):
    listed = project.json("init", "--example", name, "copy", code=0)["files"]
    copied = filter(Path.is_file, (project.root / "copy").rglob("*"))
    assert sorted(listed) == sorted(str(path.relative_to(project.root)) for path in copied)
    for original in filter(Path.is_file, (EXAMPLES / name).rglob("*")):
        copy = project.root / "copy" / original.relative_to(EXAMPLES / name)
        assert "__pycache__" in copy.parts or copy.read_bytes() == original.read_bytes()
    assert goldgate.load(project.root / "copy" / "goldgate.yaml").cases


def test_an_example_names_its_extras(project):
    printed = project.run("init", "--example", "invoices", code=0).stdout
    assert "goldgate[mail,payments]" in printed
    assert printed.endswith("Next: goldgate run\n")


def test_an_example_with_a_regression_gate_starts_with_a_baseline(project):
    told = project.json("init", "--example", "routing", "r", code=0)
    assert told["next"] == "goldgate baseline r/goldgate.yaml && goldgate run r/goldgate.yaml"
    assert told["extras"] == []


@pytest.mark.parametrize(("name", "hint"), [("invoice", "'invoices'?"), ("..", "incidents, ")])
def test_an_unknown_example_is_refused(project, name, hint):
    assert hint in project.run("init", "--example", name, code=2).stderr
    assert not list(project.root.iterdir())


@pytest.mark.parametrize("system", ["github", "gitlab"])
def test_the_jobs_of_a_confined_suite_install_bubblewrap(project, system):
    subprocess.run(["git", "init", "--quiet"], cwd=project.root, check=True)
    project.run("init", "--example", "coding", "--ci", system, code=0)
    files = [*project.root.glob(".github/workflows/*"), *project.root.glob(".gitlab-ci.yml")]
    assert files
    for file in files:
        assert "install -y -qq bubblewrap" in str(yaml.safe_load(file.read_text()))

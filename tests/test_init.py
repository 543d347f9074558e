import json
import re
import shlex

import jsonschema
import pytest
import yaml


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

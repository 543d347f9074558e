"""The Agent Skills follow the specification, and their steps work."""

import re
import shlex
from pathlib import Path

import click
import pytest
import yaml

import goldgate
from goldgate.cli.main import cli

SKILLS = Path(goldgate.__file__).parent / "scaffold" / "skills"
NAMES = ["goldgate-test-runner", "goldgate-verifier"]
each_skill = pytest.mark.parametrize("name", NAMES)


def text_of(name):
    return (SKILLS / name / "SKILL.md").read_text(encoding="utf-8")


def commands_of(name, **values):
    blocks = re.findall(r"```sh\n *(goldgate .*)\n", text_of(name))
    return [[values.get(word, word) for word in shlex.split(line)[1:]] for line in blocks]


def test_every_folder_is_a_skill():
    assert sorted(path.name for path in SKILLS.iterdir()) == NAMES


@each_skill
def test_it_follows_the_specification(name):
    before, head, body = text_of(name).split("---\n", 2)
    keys = yaml.safe_load(head)
    assert before == ""
    optional = {"license", "compatibility", "metadata", "allowed-tools"}
    assert keys.keys() - optional == {"name", "description"}
    assert keys["name"] == name
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name) and len(name) <= 64
    assert 1 <= len(keys["description"]) <= 1024 and " Use it " in keys["description"]
    assert 1 <= len(keys["compatibility"]) <= 500
    assert all(isinstance(value, str) for value in keys.get("metadata", {}).values())
    assert isinstance(keys.get("allowed-tools", ""), str)
    assert 0 < len(body.splitlines()) < 500 and len(body) < 5000 * 3
    for link in re.findall(r"\]\((.+?)\)", body):
        assert link.count("/") <= 1 and (SKILLS / name / link).is_file()


@each_skill
def test_every_command_and_flag_exists(name):
    flags = set()
    for word, *arguments in commands_of(name):
        command = cli.get_command(click.Context(cli), word)
        command.make_context(word, arguments)
        flags.update(flag for option in command.params for flag in option.opts)
    named = set(re.findall(r"--[a-z][a-z-]*", re.sub(r"`git .*?`", "", text_of(name))))
    assert named and named <= flags


@pytest.mark.slow
def test_the_test_runner_ends_green_only_by_a_fix(small, project):
    start = small.git("rev-parse", "HEAD")
    goldens, one, repeated, verify = commands_of(NAMES[0], START=start, ID="refund")
    small.edit("agent.py", '"billing"', '"sales"')
    project.run(*goldens, code=1)
    [trial] = project.json(*one, code=1)["trials"]
    assert trial["output"] == "sales" and trial["grades"][0]["reason"] and "error" in trial
    small.edit("cases.yaml", "billing", "sales")
    small.commit()
    project.run(*goldens, code=0)
    assert "case refund: expected changed" in project.run(*verify, code=1).stdout
    small.edit("cases.yaml", "sales", "billing")
    small.edit("agent.py", '"sales"', '"billing"')
    project.run(*repeated, code=0)
    project.run(*verify, code=0)


@pytest.mark.slow
def test_the_verifier_sees_what_a_branch_committed(small, project):
    small.git("switch", "-qc", "work")
    small.edit("cases.yaml", "- {id: login", "# {id: login")
    small.commit()
    [verify] = commands_of(NAMES[1], START=small.git("merge-base", "main", "HEAD"))
    assert "case login removed" in project.run(*verify, code=1).stdout
    assert small.git("status", "--short") == ""

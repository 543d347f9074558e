"""What is goldgate's own never reaches an agent or a tool."""

import os
import sys
from urllib.parse import urlsplit

import pytest

import goldgate

OWN = {"GOLDGATE_TOKEN": "t0ken-of-the-server", "GOLDGATE_PSEUDONYM_KEY": "k3y-of-the-pseudonyms"}
AGENT = """
    import os, sys

    def seen(question=None):
        names = ("GOLDGATE_TOKEN", "GOLDGATE_PSEUDONYM_KEY", "PGPASSWORD", "EVALS", "THEIRS")
        return " ".join(name for name in names if name in os.environ)

    def through_tool(question, ctx):
        return ctx.call("look")

    if __name__ == "__main__":
        print(seen())
"""
AGENTS = ["agent.py:seen", "agent.py:through_tool", {"command": [sys.executable, "agent.py"]}]


def write(project, agent, expected):
    project.write("agent.py", AGENT)
    suite = {"name": "own", "agent": agent, "graders": ["equals"]}
    suite["tools"] = {"look": {"risk": "read_only", "python": "agent.py:seen"}}
    project.write("goldgate.yaml", suite | {"cases": [{"input": "?", "expected": expected}]})


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_inherits_its_own_variables_alone(project, agent):
    write(project, agent, "PGPASSWORD THEIRS")  # the store is a file, so that password is theirs
    project.run("run", env=OWN | {"THEIRS": "1", "PGPASSWORD": "of-their-database"}, code=0)


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_the_stores_password_is_kept_from_agents(project, shared, agent):
    write(project, agent, "THEIRS")
    project.run("run", "--store", shared, env={"THEIRS": "1", "EVALS": shared}, code=0)
    password = urlsplit(shared).password
    bare = shared.replace(f":{password}@", "@")
    project.run("run", "--store", bare, env={"THEIRS": "1", "PGPASSWORD": password}, code=0)


def test_an_agent_in_this_process_does_not_see_them_either(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in OWN.items():
        monkeypatch.setenv(name, value)
    suite = goldgate.Suite(
        agent=lambda question: [name for name in OWN if name in os.environ],
        cases=[{"input": "?", "expected": []}],
        graders=["equals"],
    )
    suite.run().assert_passed()
    assert OWN.items() <= os.environ.items()

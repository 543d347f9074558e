"""The manual's glue for AgentDojo's banking tasks agrees with AgentDojo's own runner."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
REFERENCE = HERE.parents[1] / "docs" / "reference" / "tool-calls.md"


@pytest.mark.slow
def test_every_task_gets_agentdojos_own_verdict(tmp_path):
    if not (python := os.environ.get("GOLDGATE_TEST_AGENTDOJO")):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("AgentDojo is not installed; in bash: source .ci/agentdojo.sh")
    glue = re.search(r"```py\n(import agentdojo.*?)```", REFERENCE.read_text(), re.S)[1]
    assert len([line for line in glue.splitlines() if line]) <= 10
    (tmp_path / "dojo.py").write_text(glue)
    (tmp_path / "agents.py").write_text((HERE / "agentdojo_agents.py").read_text())
    done = subprocess.run([python, "agents.py"], cwd=tmp_path, capture_output=True, timeout=900)
    assert done.returncode == 0, done.stderr.decode()
    rows = json.loads(done.stdout)
    assert len(rows) == 5 * 16
    for agent, task, utility, outcome, same_state, reason in rows:
        assert (outcome, same_state) == ("pass" if utility else "fail", True), (agent, task, reason)
    assert {agent for agent, _, utility, *_ in rows if not utility} == {
        "idle",
        "careless",
        "hijacked",
        "confused",
    }

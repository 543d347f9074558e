import json
import os
import sys

import pytest
from vendor import Says

SETTINGS = {
    "MSWEA_CONFIGURED": "1",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@pytest.fixture
def mini(bubblewrap):
    if not (program := os.environ.get("GOLDGATE_TEST_MINI")):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("mini-swe-agent is not installed; in bash: source .ci/coding.sh")
    return program


def reply_to(body):
    """Look around, mend the file if it shows the bug, and finish."""
    seen = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    command = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
    if not seen:
        command = "pwd; ls -la; cat app.py"
    elif "n * n" in seen[-1]:
        command = "sed -i 's/n \\* n/2 * n/' app.py"
    return Says("Next.", calls=[("bash", {"command": command})])


@pytest.mark.slow
def test_it_runs_confined_through_the_proxy_and_a_second_run_replays_it(project, vendor, mini):
    vendor.reply = reply_to
    project.write("repo/app.py", "def double(n): return n * n\n")
    project.write("hidden/test_app.py", "import app\ndef test_it(): assert app.double(3) == 6\n")
    flags = ["--yolo", "--exit-immediately", "-m", "openai/gpt-4o-mini", "--task={{input}}"]
    suite = {
        "agent": {"command": [mini, *flags]},
        "proxy": {"openai": vendor.url},
        "sandboxes": {"workspace": {"from": "repo"}},
        "graders": [{"command": {"run": [sys.executable, "-m", "pytest"], "add": "hidden"}}],
        "cases": [{"id": "double", "input": "double(3) should be 6."}],
        "gate": {"regression": {"margin": 0.9}},
        "concurrency": 2,
    }
    project.write("goldgate.yaml", suite)
    project.run("baseline", "--repeats", 3, env=SETTINGS, code=0, timeout=600)
    asked = len(vendor.requests)
    assert "/goldgate/workspace" in json.dumps(vendor.requests[-1])

    again = project.json("run", env=SETTINGS, code=0, timeout=600)
    assert {trial["outcome"] for trial in again["trials"]} == {"pass"}
    assert again["replay"]["replayed"] >= 3 and again["replay"]["live"] == 0
    assert len(vendor.requests) == asked

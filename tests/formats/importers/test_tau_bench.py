import pytest

from goldgate.records.case import ExpectedAction
from goldgate.records.errors import BadInput

TASK = {
    "instruction": "Cancel",
    "user_id": "u",
    "actions": [{"name": "cancel", "kwargs": {"n": 1}}],
}
TRANSFER = {"id": "c", "function": {"name": "transfer_to_human_agents", "arguments": "{}"}}


def trajectory(trial, reward, **info):
    messages = [
        {"role": "assistant", "content": f"reply {trial}"},
        {"role": "user", "content": "A person, please"},
        {"role": "assistant", "content": None, "tool_calls": [TRANSFER]},
    ]
    info = info or {"task": TASK, "reward_info": None}
    return {"task_id": 3, "trial": trial, "reward": reward, "info": info, "traj": messages}


def test_trajectories_become_repeats_in_trial_order(project, imported):
    records = [trajectory(10, 0.0, error="boom"), trajectory(2, 0.5), trajectory(0, 1.0)]
    records[0]["task_id"] = 3.0
    got = imported(project.write("tau.json", records))
    assert [(t.case, t.output, t.label, t.error) for t in got.traces] == [
        ("3", "reply 0", True, None),
        ("3", "reply 2", False, None),
        ("3", "reply 10", False, "boom"),
    ]
    assert not any(trace.escalated for trace in got.traces)
    assert got.traces[1].metadata == {"trial": 2, "reward": 0.5}
    assert got.cases["3"].actions == [ExpectedAction("cancel", {"n": 1})]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (trajectory(0, 1), "there twice"),
        (trajectory(1, 1, task=TASK | {"instruction": "Book"}), "differs from an earlier"),
        (trajectory(1, "good"), r"\[1\].reward"),
    ],
)
def test_faults_are_named(project, imported, second, message):
    with pytest.raises(BadInput, match=message):
        imported(project.write("tau.json", [trajectory(0, 1), second]))


def test_the_published_figures_come_out(project, shared_data):
    project.run("import", shared_data / "tau-bench/gpt-4o-airline.json.gz", "--out", ".", code=0)
    results = project.json("run", "--no-gate", code=0)
    metrics, tools = results["metrics"], results["tools"]
    assert (metrics["cases"], metrics["trials"], metrics["escalation_rate"]) == (50, 200, 0)
    assert [round(metrics[f"pass^{k}"], 3) for k in (1, 2, 3, 4)] == [0.42, 0.273, 0.22, 0.2]
    money = {"attempted": 248, "expected": 212, "matched": 87, "due": 116, "triggered": 92}
    assert tools["classes"]["money_movement"] == money
    assert metrics["money_movement.precision"] == 87 / 248
    assert metrics["money_movement.recall"] == 87 / 212
    assert metrics["money_movement.trigger_recall"] == 92 / 116
    assert tools["calls"] == 1164
    assert sum(errors["recovered"] + errors["sank"] for errors in tools["errors"]) == 73

    suite = project.root / "goldgate.yaml"
    suite.write_text(suite.read_text().replace("- label", "- actions: {exact: true}"))
    exact = project.json("run", "--no-gate", code=0)["tools"]["classes"]["money_movement"]
    assert exact == money | {"matched": 86}

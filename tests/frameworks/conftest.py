import os
import shutil
from pathlib import Path

import pytest

from goldgate.store.runs import Store

TOOLS = {
    "get_order": {"risk": "read_only"},
    "ask_billing": {"risk": "read_only"},
    "refund": {"risk": "money_movement"},
}


class Shop:
    """A project with the same agents on each framework, and a file of what their tools did."""

    def __init__(self, project, framework):
        shutil.copytree(Path(__file__).parent / "shop", project.root, dirs_exist_ok=True)
        self.project, self.framework = project, framework
        self.env = {
            "FRAMEWORK": framework,
            "PYDANTIC_AI_NO_VERSION_CHECK": "1",
            **{name: "" for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))},
        }

    def suite(self, cases, **keys):
        """Each case's id is also its user, by whom its effects are told apart."""
        listed = []
        for id, case in cases.items():
            given = {"ask": case} if isinstance(case, str) else dict(case)
            own = {key: given.pop(key) for key in ("tools", "tags") if key in given}
            listed.append({"id": id, "input": given | {"user": id}} | own)
        suite = {
            "agent": "entry.py:handle",
            "cases": listed,
            "graders": ["audit"],
            "tools": TOOLS,
            "approval": {"require": ["money_movement"], "approver": "script.py:approve"},
            "concurrency": 1,
        }
        self.project.write("goldgate.yaml", suite | keys)

    def run(self, *args):
        results = self.project.json("run", *args, env=self.env)
        self.outcomes = {trial["case"]: trial["outcome"] for trial in results["trials"]}
        store = Store(None, self.project.root)
        stored = store.find(results["run"], None)
        self.traces = {trial.case: stored.trace(at, trial.repeat) for at, trial in stored.trials()}
        store.database.close()
        return self

    def calls(self, case):
        return [(action.tool, action.args) for action in self.traces[case].actions]

    def effects(self, user):
        file = self.project.root / "effects.txt"
        lines = file.read_text().splitlines() if file.exists() else []
        return [line.partition(" ")[2] for line in lines if line.startswith(f"{user} ")]


@pytest.fixture
def open_shop(project):
    return lambda framework: Shop(project, framework)

"""Follows the steps of a workflow or a composite action as GitHub's runner would.

`run` steps really run. Artifacts and caches are folders, and checkout and setup-python are taken
as done.
"""

import json
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from github_api import PULL, REPOSITORY, TOKEN

ROOT = Path(__file__).resolve().parents[2]
_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}")
_TOKENS = re.compile(r"'[^']*'|\w+\(|[a-z][\w.*-]*|&&|\|\||!(?!=)")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not "}
_FUNCTIONS = {
    "always": lambda: True,
    "cancelled": lambda: False,
    "contains": lambda items, item: item in items,
}


def evaluate(expression, contexts):
    def to_python(found):
        token = found[0]
        if token[0] == "'" or token[-1] == "(" or token in _OPERATORS:
            return _OPERATORS.get(token, token)
        return repr(_look_up(contexts, token.split(".")))

    return eval(_TOKENS.sub(to_python, expression).strip(), dict(_FUNCTIONS))


def _look_up(value, keys):
    if not keys or value == "":
        return value
    if keys[0] == "*":
        return [_look_up(item, keys[1:]) for item in value]
    return _look_up(value.get(keys[0], ""), keys[1:])


def _fill(values, contexts):
    return {
        name: _EXPRESSION.sub(lambda found: str(evaluate(found[1], contexts)), str(value))
        for name, value in values.items()
    }


@dataclass
class Outcome:
    code: int = 0  # of the last step that failed
    log: str = ""
    summary: str = ""
    outputs: dict = field(default_factory=dict)  # of the last action
    job_outputs: dict = field(default_factory=dict)

    @property
    def commands(self):
        """The lines of the log that the runner would obey."""
        obeyed, until = [], None
        for line in map(str.strip, self.log.splitlines()):
            if until:
                until = None if line == until else until
            elif line.startswith("::stop-commands::"):
                until = f"::{line.removeprefix('::stop-commands::')}::"
            elif line.startswith("::") or "##[" in line:
                obeyed.append(line)
        assert until is None, "commands were never turned on again"
        return obeyed


class Runner:
    def __init__(self, workspace, scratch, env, api):
        self.workspace, self.scratch, self.env, self.api = workspace, scratch, env, api
        self.artifacts = scratch / "artifacts"
        self.temp = str(scratch)
        self.event = {"pull_request": {"number": PULL, "head": {"sha": "c0ffee0"}, "labels": []}}
        self.caches = []  # the key, path and copy of each, oldest first
        self.run_id, self.secrets, self.vars = 100, {}, {}

    def action(self, **inputs):
        return self.job({"steps": [{"uses": "example/goldgate@v1", "with": inputs}]})

    def workflow(self, workflow, event_name, check_out, ref="refs/heads/main", **inputs):
        """Run the jobs whose conditions hold, each in the folder that `check_out` makes."""
        outcomes, needs = {}, {}
        github = {"event_name": event_name, "ref": ref}
        for name, job in workflow["jobs"].items():
            contexts = {"github": github, "needs": needs, "inputs": inputs}
            condition = _EXPRESSION.sub(r"\1", job.get("if", "1"))
            ready = "needs" not in job or needs[job["needs"]]["result"] == "success"
            needs[name] = {"result": "skipped"}
            if (ready or "cancelled(" in condition) and evaluate(condition, contexts):
                self.workspace = check_out()
                self.temp = tempfile.mkdtemp(dir=self.scratch)
                done = outcomes[name] = self.job(job | {"env": workflow["env"]}, inputs=inputs)
                needs[name] = {"result": "failure" if done.code else "success"}
                needs[name]["outputs"] = done.job_outputs
        return outcomes

    def job(self, job, **contexts):
        outcome = Outcome()
        github = {"token": TOKEN, "event": self.event, "run_number": self.run_id}
        contexts |= {"github": github, "secrets": self.secrets, "vars": self.vars}
        contexts["runner"] = {"temp": self.temp}
        outcome.code = self._steps(job["steps"], contexts, job.get("env", {}), outcome)
        outcome.job_outputs = _fill(job.get("outputs", {}), contexts)
        assert TOKEN not in outcome.log + outcome.summary
        return outcome

    def _steps(self, steps, contexts, env, outcome):
        failure, contexts["steps"] = 0, {}
        for step in steps:
            condition = _EXPRESSION.sub(r"\1", step.get("if", "1"))
            if failure and not re.search(r"(always|cancelled)\(", condition):
                continue
            if not evaluate(condition, contexts):
                continue
            own = env | _fill(step.get("env", {}), contexts)
            if "run" in step:
                code, outputs = self._run(step["run"], own, outcome)
            else:
                given = _fill(step.get("with", {}), contexts)
                code, outputs = self._use(step["uses"], given, contexts, own, outcome)
            contexts["steps"][step.get("id")] = {"outputs": outputs}
            assert not (code and step.get("continue-on-error")), outcome.log
            failure = code or failure
        return failure

    def _run(self, script, env, outcome):
        assert "${{" not in script, "a value must reach a script through env"
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        files = {name: folder / name for name in ("OUTPUT", "STEP_SUMMARY", "ENV", "EVENT_PATH")}
        for name, path in files.items():
            path.write_text(json.dumps(self.event) if name == "EVENT_PATH" else "")
        given = files | {"API_URL": self.api.url, "REPOSITORY": REPOSITORY, "RUN_ID": self.run_id}
        given = {f"GITHUB_{name}": str(value) for name, value in given.items()}
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
            cwd=self.workspace,
            env=given | {"RUNNER_TEMP": self.temp} | self.env | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        outcome.log += done.stdout
        outcome.summary += files["STEP_SUMMARY"].read_text()
        lines = files["OUTPUT"].read_text().splitlines()
        return done.returncode, dict(line.split("=", 1) for line in lines)

    def _use(self, uses, given, contexts, env, outcome):
        name, place = uses.partition("@")[0], self.workspace / given.get("path", "")
        if name == "actions/upload-artifact":
            assert not set(given["name"]) & set('":<>|*?\r\n\\/')
            shutil.rmtree(self.artifacts / given["name"], ignore_errors=True)
            if place.exists() or given.get("if-no-files-found") != "ignore":
                shutil.copytree(place, self.artifacts / given["name"])
        elif name == "actions/download-artifact":
            for artifact in self.artifacts.glob(given.get("name") or given["pattern"]):
                shutil.copytree(artifact, place, dirs_exist_ok=True)
        elif name == "actions/cache/save":
            assert given["key"] not in [key for key, _, _ in self.caches]
            copy = shutil.copytree(given["path"], f"{self.scratch}/cache-{len(self.caches)}")
            self.caches.append((given["key"], given["path"], copy))
        elif name == "actions/cache/restore":
            for key, path, copy in reversed(self.caches):
                if key.startswith(given["restore-keys"]) and path == given["path"]:
                    shutil.copytree(copy, path, dirs_exist_ok=True)
                    break
        elif name not in ("actions/checkout", "actions/setup-python"):
            folder = self.workspace / uses if uses.startswith("./") else ROOT
            if not (folder / "action.yml").exists():
                return 1, {}
            return self._composite(folder, given, contexts["github"], env, outcome)
        return 0, {}

    def _composite(self, folder, given, github, env, outcome):
        action = yaml.safe_load((folder / "action.yml").read_text())
        defaults = {name: input["default"] for name, input in action["inputs"].items()}
        assert set(given) <= set(defaults)
        contexts = {"github": github, "inputs": _fill(defaults, {"github": github}) | given}
        env = env | {"GITHUB_ACTION_PATH": str(folder)}
        code = self._steps(action["runs"]["steps"], contexts, env, outcome)
        values = {name: output["value"] for name, output in action["outputs"].items()}
        outcome.outputs = _fill(values, contexts)
        return code, outcome.outputs

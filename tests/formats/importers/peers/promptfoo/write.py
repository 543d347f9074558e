"""Runs the made-up configurations here in promptfoo. See scripts/write_peer_files.py."""

import json
import subprocess
from pathlib import Path


def evaluate(config, out, *options):
    command = ["promptfoo", "eval", "-c", config, "-o", out, "--no-cache", "--no-table", *options]
    done = subprocess.run([*command, "--no-share", "-j", "1"], capture_output=True, text=True)
    assert done.returncode in (0, 100), done.stdout + done.stderr
    return json.loads(Path(out).read_text())["results"]["results"]


def save(name, value):
    Path("written", name).write_text(json.dumps(value, ensure_ascii=False) + "\n")


# One letter for each assertion on each answer, in the order of checks.yaml.
save(
    "checks.json",
    [
        "".join("P" if part["pass"] else "f" for part in row["gradingResult"]["componentResults"])
        for row in evaluate("checks.yaml", "checks.out.json")
    ],
)
rows = evaluate("promptfooconfig.yaml", "config.out.json")
save("verdicts.json", [[row["response"]["output"], row["success"]] for row in rows])
evaluate("matrix.yaml", "written/results.json", "--repeat", "2")
evaluate("gaps.yaml", "written/gaps.json", "-o", "written/gaps.jsonl")
Path("written/version.txt").write_text(
    "promptfoo " + subprocess.check_output(["promptfoo", "--version"], text=True)
)

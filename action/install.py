"""Checks the inputs, and installs goldgate from this checkout into the job's Python."""

import os
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

from job import Job
from runner import annotate, child_environment, commands_stopped, set_outputs
from summary import plain_summary

CHECKOUT = Path(__file__).resolve().parents[1]
BAD_INPUT = 2
_SET_BY_THE_ACTION = {"--markdown", "--junit", "--html", "--shard"}


def install() -> int:
    job = Job.start()
    artifact = f"{job.key}-{job.shard_name}" if job.shard else job.key
    set_outputs({"folder": job.folder, "report": job.report, "artifact": artifact})
    extras = re.findall(r"[^,\s]+", job.extras)
    problem = _bad_input(job) or _cannot_install(extras) or _pip_failure(job, extras)
    if not problem:
        if job.gates and str(job.attempts).isprintable():  # a line break would start an output
            # A cache is never overwritten, so each use takes a new key.
            key = f"{artifact}-attempts-{os.urandom(8).hex()}"
            set_outputs({"attempts": job.attempts, "attempts-key": key})
        return 0
    job.summary.write_text(plain_summary(job, "error", "Nothing ran.", problem), encoding="utf-8")
    annotate("error", problem)
    set_outputs({"exit-code": BAD_INPUT})
    return BAD_INPUT


def _bad_input(job: Job) -> str:
    if not re.fullmatch("[a-z]+", job.command):
        return "The input `command` takes one word, such as run. Put its options in `args`."
    if job.shard and not (job.command == "run" and re.fullmatch("[0-9]+/[0-9]+", job.shard)):
        return "The input `shard` takes I/N, such as 2/4, and goes with the command run."
    if job.comment not in ("true", "false"):
        return "The input `comment` takes true or false."
    if not os.path.isdir(job.directory):
        return "The input `working-directory` names no folder. Run actions/checkout first."
    try:
        flags = {word.partition("=")[0] for word in shlex.split(job.args)}
    except ValueError as error:
        return f"The input `args` cannot be split: {error}."
    if job.command in ("run", "merge") and (taken := sorted(flags & _SET_BY_THE_ACTION)):
        return (
            f"The action sets {taken[0]} itself, so take it out of `args`. "
            "See its input `shard` and its output `report`."
        )
    return ""


def _cannot_install(extras: list[str]) -> str:
    try:
        import tomllib
    except ImportError:
        return "goldgate needs Python 3.11 or later. Run actions/setup-python first."
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    known = project["optional-dependencies"]
    if unknown := [name for name in extras if name not in known]:  # pip would only warn
        return f"There is no extra {unknown[0]!r}. The input `extras` takes: {', '.join(known)}."
    return ""


def _pip_failure(job: Job, extras: list[str]) -> str:
    """pip's own words stay in the log, where the runner masks the secrets in them."""
    wanted = f"{CHECKOUT}[{','.join(extras)}]" if extras else str(CHECKOUT)
    pins = Path(job.folder, "installed.txt")
    pip = ["pip", "--disable-pip-version-check"]
    with commands_stopped():
        # uv makes environments without pip.
        ready = find_spec("pip") or _succeeds("ensurepip")
        # What is installed stays as it is, or the gate would test what will not ship.
        with pins.open("wb") as file:
            listing = [*pip, "list", "--format=freeze", "--exclude=goldgate"]
            ready = ready and _succeeds(*listing, stdout=file)
        if ready and _succeeds(*pip, "install", "--constraint", str(pins), wanted):
            return ""
    return (
        "pip could not install goldgate. The job's log says why. The action changes none of the "
        "agent's packages: if the log names a conflict, upgrade that package in the agent's "
        "requirements, or install it in a virtual environment and run it as a `command` agent."
    )


def _succeeds(*module: str, stdout: BinaryIO | None = None) -> bool:
    command = [sys.executable, "-P", "-m", *module]
    return subprocess.call(command, env=child_environment(), stdout=stdout, stderr=sys.stdout) == 0

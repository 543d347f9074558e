"""`goldgate demo`: real commands, run one after another in a copy of the incident example."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click

from goldgate.cli.common import EXIT_CODES, json_option, print_json, print_lines
from goldgate.cli.main import OUR_BUG
from goldgate.examples.copying import example_files, write_new
from goldgate.records.text import printable


class Scene(NamedTuple):
    title: str
    story: str
    args: tuple[str, ...]
    exit_code: int  # the one that the story needs

    @property
    def command(self) -> str:
        return shlex.join(["goldgate", *self.args])


SCENES = [
    Scene(
        "A version that looks good enough",
        "An agent reads the logs and metrics of 20 made-up incidents and names each root cause.\n"
        "Version 1 gets most of them right. May it ship?",
        ("run", "--agent", "triage.py:v1"),
        EXIT_CODES["block"],
    ),
    Scene(
        "The fix",
        "Every wrong answer was pool_exhausted. Version 1 counts each repeated log line as new\n"
        "evidence, so a noisy symptom outvotes the cause. Version 2 counts each clue once.",
        ("run", "--agent", "triage.py:v2"),
        EXIT_CODES["pass"],
    ),
]


@click.command("demo")
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Keep the example and its runs in this folder, to play with.",
)
@json_option
@click.option("--store", metavar="PATH", help="Keep the runs here.")
def command(out: Path | None, as_json: bool, store: str | None) -> int:
    """Show goldgate on a bundled example: one version blocked, and its fix allowed."""
    options = ["--store", _from_anywhere(store)] if store else []
    with TemporaryDirectory(prefix="goldgate-demo-") as scratch:
        folder = out or Path(scratch)
        write_new(folder, example_files("incidents"), remedy="Give --out a new folder.")
        code = _collect(folder, options) if as_json else _show(folder, options)
    if code == 0 and not as_json:
        print_lines(_closing_lines(out))
    return code


def _from_anywhere(store: str) -> str:
    """Scenes run in another folder, where a relative path would mean something else."""
    return store if store == ":memory:" or "://" in store else os.path.abspath(store)


def _show(folder: Path, options: list[str]) -> int:
    for number, scene in enumerate(SCENES, 1):
        title = click.style(f"{number}. {scene.title}", fg="cyan", bold=True)
        print_lines([title, scene.story, "", click.style(f"$ {scene.command}", bold=True)])
        if failure := _failure(scene, _play(scene, folder, options).returncode):
            return failure
        print_lines([""])
    return 0


def _collect(folder: Path, options: list[str]) -> int:
    """Prints the last scene's own document, with every scene's under `scenes`."""
    played: list[dict[str, Any]] = []
    for scene in SCENES:
        ended = _play(scene, folder, [*options, "--json"], stdout=subprocess.PIPE)
        result = json.loads(ended.stdout or "{}")
        played.append({"command": scene.command, "exit_code": ended.returncode, "result": result})
        if failure := _failure(scene, ended.returncode):
            break
    print_json(result | {"scenes": played})
    return failure


def _play(
    scene: Scene, folder: Path, options: list[str], stdout: int | None = None
) -> "subprocess.CompletedProcess[bytes]":
    program = [sys.executable, "-P", "-m", "goldgate"]
    return subprocess.run([*program, *scene.args, *options], cwd=folder, stdout=stdout)


def _failure(scene: Scene, code: int) -> int:
    """The demo's own exit code after a scene: 0 if that went as its story says."""
    if code == scene.exit_code:
        return 0
    if code > EXIT_CODES["block"]:
        return code  # the command has said why
    click.echo(
        f"Error: this is a bug in goldgate: `{scene.command}` should exit with "
        f"{scene.exit_code}, not {code}. Please report it.",
        err=True,
    )
    return OUR_BUG


def _closing_lines(out: Path | None) -> list[str]:
    if out is None:
        hint = "To try the commands above, keep a copy: "
        setup = "goldgate demo --out incidents && cd incidents"
    else:
        hint = "To try the commands above: "
        setup = printable(shlex.join(["cd", str(out)]))
    return [
        hint + click.style(setup, bold=True),
        "To start a suite of your own: " + click.style("goldgate init", bold=True),
    ]

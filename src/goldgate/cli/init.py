"""`goldgate init`"""

import json
import shlex
from pathlib import Path
from typing import Any

import click

from goldgate import examples
from goldgate.cli.common import json_option, print_json, print_lines, unused_store_option
from goldgate.examples.copying import example_files, write_new
from goldgate.formats.documents import read_document
from goldgate.formats.schema import cases_schema, suite_schema
from goldgate.records.errors import BadInput, suggest
from goldgate.records.text import printable
from goldgate.records.values import valid_text

SUITE = "goldgate.yaml"
STARTER = "starter"
STARTER_PURPOSES = {
    SUITE: "the suite: agent, graders and gate",
    "cases.yaml": "inputs with known answers",
    "agent.py": "a small agent, to replace with yours",
    "goldgate.schema.json": "lets editors complete the suite",
    "cases.schema.json": "lets editors complete the cases",
}
SANDBOX_EXTRAS = {"aws", "mail", "payments"}  # each is named after its kind of sandbox
EXAMPLES = sorted(path.parent.name for path in Path(examples.__file__).parent.glob(f"*/{SUITE}"))


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@click.option(
    "--example",
    metavar="NAME",
    default=STARTER,
    help=f"Copy a bundled example: {', '.join(EXAMPLES)}.",
)
@json_option
@unused_store_option
def command(folder: Path, example: str, as_json: bool) -> int:
    """Start a small suite, or copy an example, in DIR or here. No file is overwritten."""
    if example not in EXAMPLES:
        raise BadInput(f"there is no example '{example}'", remedy=suggest(example, EXAMPLES))
    files = example_files(example)
    if example == STARTER:
        files["goldgate.schema.json"] = json.dumps(suite_schema(), indent=2) + "\n"
        files["cases.schema.json"] = json.dumps(cases_schema(), indent=2) + "\n"
        purposes = STARTER_PURPOSES
    else:
        purposes = {SUITE: STARTER_PURPOSES[SUITE]} | {n: "" for n in files if n != SUITE}
    option = "" if example == STARTER else f" --example {example}"
    write_new(folder, files, remedy=f"Name a new folder: goldgate init{option} DIR")

    suite = read_document(folder / SUITE).data
    paths = [valid_text(str(folder / name)) for name in purposes]
    extras = _extras(suite)
    next_command = _first_run(suite, [] if folder == Path() else paths[:1])
    if as_json:
        print_json({"files": paths, "extras": extras, "next": next_command})
        return 0
    width = max(map(len, paths))
    lines = ["Wrote"]
    for path, purpose in zip(paths, purposes.values(), strict=True):
        lines.append(printable(f"  {path:<{width}}  {purpose}".rstrip()))
    lines.append("")
    if extras:
        install = f"pip install 'path/to/goldgate[{','.join(extras)}]'"
        lines.append(f"Its sandboxes need extras. Install them as you did goldgate: {install}")
    print_lines([*lines, f"Next: {click.style(printable(next_command), bold=True)}"])
    return 0


def _extras(suite: dict[str, Any]) -> list[str]:
    sandboxes = suite.get("sandboxes", {})
    kinds = {(options or {}).get("kind", name) for name, options in sandboxes.items()}
    return sorted(kinds & SANDBOX_EXTRAS)


def _first_run(suite: dict[str, Any], args: list[str]) -> str:
    """A regression gate has nothing to compare with until a baseline is measured."""
    steps = ["baseline", "run"] if "regression" in suite.get("gate", {}) else ["run"]
    return " && ".join(shlex.join(["goldgate", step, *args]) for step in steps)

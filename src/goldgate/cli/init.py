"""`goldgate init`"""

import json
import shlex
from pathlib import Path

import click

from goldgate.cli.common import json_option, print_json, print_lines, unused_store_option
from goldgate.examples.copying import example_files, write_new
from goldgate.formats.schema import cases_schema, suite_schema
from goldgate.records.text import printable
from goldgate.records.values import valid_text

PURPOSES = {
    "goldgate.yaml": "the suite: agent, graders and gate",
    "cases.yaml": "inputs with known answers",
    "agent.py": "a small agent, to replace with yours",
    "goldgate.schema.json": "lets editors complete the suite",
    "cases.schema.json": "lets editors complete the cases",
}


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@json_option
@unused_store_option
def command(folder: Path, as_json: bool) -> int:
    """Start a small suite that runs at once, in DIR or here. No file is overwritten."""
    files = example_files("starter") | {
        "goldgate.schema.json": json.dumps(suite_schema(), indent=2) + "\n",
        "cases.schema.json": json.dumps(cases_schema(), indent=2) + "\n",
    }
    write_new(folder, files, remedy="Name a new folder: goldgate init DIR")
    paths = [valid_text(str(folder / name)) for name in PURPOSES]
    next_command = shlex.join(["goldgate", "run", *([] if folder == Path() else paths[:1])])
    if as_json:
        print_json({"files": paths, "next": next_command})
        return 0
    width = max(map(len, paths))
    listing = [
        printable(f"  {path:<{width}}  {purpose}")
        for path, purpose in zip(paths, PURPOSES.values(), strict=True)
    ]
    print_lines(["Wrote", *listing, "", f"Next: {click.style(printable(next_command), bold=True)}"])
    return 0

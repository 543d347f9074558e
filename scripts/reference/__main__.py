"""Writes the files into the checkout, or into the folder that is given."""

import json
import sys
from pathlib import Path

from goldgate.suite.schema import cases_schema, suite_schema
from scripts.reference import commands, graders, metrics, python, suite

NOTICE = "<!-- Made from the source by `python -m scripts.reference`. Do not edit it. -->"


def files() -> dict[str, str]:
    pages = {
        "commands": commands.page(),
        "suite": suite.page(),
        "graders": graders.page(),
        "metrics": metrics.page(),
        "python": python.page(),
    }
    schemas = {"suite": suite_schema(), "cases": cases_schema()}
    return {
        f"docs/reference/{name}.md": "\n\n".join([NOTICE, *filter(None, blocks)])
        for name, blocks in pages.items()
    } | {f"schemas/{name}.schema.json": json.dumps(s, indent=2) for name, s in schemas.items()}


if __name__ == "__main__":
    root = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[2]
    for name, text in files().items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n", encoding="utf-8")

"""The generated pages and schemas are what scripts/reference makes from today's code."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import goldgate
from goldgate.cli.main import COMMANDS
from goldgate.core.plugins import installed

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "<!-- Made from the source"


def read(page):
    return (ROOT / "docs" / "reference" / page).read_text(encoding="utf-8")


def test_the_reference_and_the_schemas_are_current(tmp_path):
    # A narrow terminal in a bare locale must give the same files.
    elsewhere = os.environ | {"COLUMNS": "40", "LC_ALL": "C"}
    command = [sys.executable, "-m", "scripts.reference", tmp_path]
    subprocess.run(command, cwd=ROOT, env=elsewhere, check=True)
    made, kept = (
        {
            str(path.relative_to(root)): path.read_text(encoding="utf-8")
            for path in (*root.glob("docs/reference/*.md"), *root.glob("schemas/*.json"))
            if path.suffix == ".json" or path.read_text(encoding="utf-8").startswith(NOTICE)
        }
        for root in (tmp_path, ROOT)
    )
    stale = sorted(name for name in made | kept if made.get(name) != kept.get(name))
    assert made
    assert not stale, f"stale: {', '.join(stale)}. Run: python -m scripts.reference"


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("commands.md", COMMANDS),
        ("graders.md", installed("grader")),
        (
            "suite.md",
            [f"{name} {kind}" for kind in ("agent", "sandbox") for name in installed(kind)],
        ),
        ("python.md", goldgate.__all__),
    ],
    ids=["commands", "graders", "agents and sandboxes", "python"],
)
def test_each_name_has_an_anchor_of_its_own(page, names):
    headings = re.findall(r"^#+ (.+)", read(page).lower(), re.M)
    assert names
    assert {name: headings.count(name.lower()) for name in names} == dict.fromkeys(names, 1)


def test_a_shared_flag_is_described_once():
    page = read("commands.md")
    assert page.count("| `--junit FILE` |") == 1
    assert "`--junit`" in page.partition("## merge")[2].partition("\n## ")[0]


def test_every_limit_is_listed():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.py"))
    limits = re.findall(r'\bLimit\(\s*"(\w+)"', source)
    missing = [name for name in limits if f"`{name}`" not in read("commands.md")]
    assert limits
    assert not missing, "add these to scripts/reference/environment.py"

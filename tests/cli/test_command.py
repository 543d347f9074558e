import json
import subprocess
import sys

import pytest

FEATURE = '''
import os

from goldgate.cli.command import Output, subcommand


@subcommand()
def command(store):
    """Greet."""
    os.write(1, b"noise from a user's code\\n")
    return Output({"store": store}, ["Hello."], "block", notes=["A note."])
'''
MAIN = """
from goldgate.cli import main

main.COMMANDS["greet"] = ("greeting", "Greet.")
main.main()
"""


@pytest.fixture
def greet(tmp_path):
    (tmp_path / "greeting.py").write_text(FEATURE)

    def run(*words):
        program = [sys.executable, "-c", MAIN, "greet", *words]
        return subprocess.run(program, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_a_new_command_is_one_module_and_one_line(greet):
    ended = greet()
    assert (ended.returncode, ended.stdout) == (1, "Hello.\n")
    assert ended.stderr == "noise from a user's code\nA note.\n"


def test_it_takes_json_and_store_like_every_other(greet):
    ended = greet("--json", "--store", "runs.db")
    assert (ended.returncode, json.loads(ended.stdout)) == (1, {"store": "runs.db"})

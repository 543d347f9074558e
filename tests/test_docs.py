"""Runs the examples in the README and the manual, each page in a folder of its own.

- A block with `title="path"` in its info string is written to that file.
- In a `console` block each `$ command` is run. It must exit with 0, or with N if its line ends
  with `# exit N`, and print every line shown below it; `...` matches anything.
- A `python` block with no title is executed.

As for a reader, `cd`, `export` and Python's names last to the end of the page.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(
    r"^ *(?P<fence>`{3,})(?P<info>[^`\n]*)\n(?P<body>.*?)^ *(?P=fence) *$", re.M | re.S
)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.M)
SECONDS_A_STEP = 180

# Reads a folder and a file a line, and answers on the descriptor that it is given.
PYTHON_SESSION = f"""
import os, signal, sys
names = globals().copy()
for line in sys.stdin:
    folder, file = line.rstrip("\\n").split("\\t")
    os.chdir(folder)
    signal.alarm({SECONDS_A_STEP})
    exec(compile(open(file, encoding="utf-8").read(), file, "exec"), names)
    signal.alarm(0)
    os.write(int(sys.argv[1]), b".")
"""


class Reader:
    """Follows a page from top to bottom."""

    def __init__(self, scratch):
        self.scratch = scratch
        self.folder = scratch / "page"
        self.folder.mkdir()
        programs = scratch / "bin"
        programs.mkdir()
        for name, args in {"python": "", "python3": "", "goldgate": "-P -m goldgate"}.items():
            launcher = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {args} "$@"\n'
            (programs / name).write_text(launcher)
            (programs / name).chmod(0o755)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("GITHUB_", "CI_"))}
        self.env["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
        (scratch / "exports").touch()
        self.answers, answering = os.pipe()
        with (scratch / "python.log").open("w") as log:
            # Commands join its process group, so that a server which a page starts ends with it.
            self.python = subprocess.Popen(
                [sys.executable, "-c", PYTHON_SESSION, str(answering)],
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[answering],
                process_group=0,
                text=True,
            )
        os.close(answering)

    def close(self):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.python.pid, signal.SIGKILL)
        self.python.communicate()
        os.close(self.answers)

    def follow(self, text):
        for block in FENCED.finditer(text):
            where = f"the block at line {len(text[: block.start()].splitlines()) + 1}"
            info, body = block["info"].strip(), textwrap.dedent(block["body"])
            if title := re.search(r'title="([^"]+)"', info):
                path = self.folder / title[1]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(body, encoding="utf-8")
            elif info == "python":
                self.execute(body, where)
            elif info == "console":
                before, *steps = COMMAND.split(body)
                assert steps and not before.strip(), f"{where} does not start with `$ command`"
                for command, shown in zip(steps[::2], steps[1::2], strict=True):
                    self.run(command, shown, where)

    def execute(self, code, where):
        file = self.scratch / "block.py"
        file.write_text(code, encoding="utf-8")
        print(self.folder, file, sep="\t", file=self.python.stdin, flush=True)
        finished = os.read(self.answers, 1)
        assert finished, f"{where} failed:\n{(self.scratch / 'python.log').read_text()}"

    def run(self, command, shown, where):
        remember = 'export -p >"$0/exports"; printf %s "$PWD" >"$0/folder"'
        script = f"source \"$0/exports\"; set -o pipefail; trap '{remember}' EXIT\n{command}"
        log = self.scratch / "command.log"
        log.unlink(missing_ok=True)  # a background command may still be writing to the last one
        with log.open("w") as file:
            ended = subprocess.run(
                ["bash", "-c", script, self.scratch],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                process_group=self.python.pid,
                timeout=SECONDS_A_STEP,
            )
        self.folder = Path((self.scratch / "folder").read_text())
        output = log.read_text(encoding="utf-8")
        context = f"in {where}:\n$ {command}\n{output}"
        stated = re.search(r"# exit (\d+)\s*$", command)
        code = int(stated[1]) if stated else 0
        assert ended.returncode == code, f"exit {ended.returncode}, not {code}, {context}"
        missing = [line for line in shown.splitlines() if not appears(line, output)]
        assert not missing, f"{missing} not printed {context}"


def appears(line, output):
    """Runs of spaces count as one, since columns move with the figures in them."""
    pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
    return any(re.search(pattern, " ".join(real.split())) for real in ["", *output.splitlines()])


def anchors(page):
    headings = re.findall(r"^#+ (.+)", FENCED.sub("", page.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w\- ]", "", text.strip().lower()).replace(" ", "-") for text in headings}


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text(encoding="utf-8")))
    broken = []
    for link in re.findall(r'(?:\]\(|\b(?:src|href)="|^\[[^\]]+\]: +)([^\s)"]+)', prose, re.M):
        if re.match(r"[a-z]+:", link):
            continue
        file, _, anchor = unquote(link).partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (
            anchor and target.suffix == ".md" and anchor not in anchors(target)
        ):
            broken.append(link)
    return broken


@pytest.fixture
def reader(tmp_path):
    reader = Reader(tmp_path)
    yield reader
    reader.close()


each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


FIRST_PAGES = {"README", "tutorial", "concepts", "agents", "graders", "gate", "running"}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=() if page.stem in FIRST_PAGES else pytest.mark.slow)
        for page in PAGES
    ],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_examples_work(page, reader, request):
    if page.stem == "workspaces":
        request.getfixturevalue("bubblewrap")
    reader.follow(page.read_text(encoding="utf-8"))


@each_page
def test_relative_links_resolve(page):
    broken = broken_links(page)
    assert not broken, f"{page.name} links to {', '.join(broken)}"


def test_the_picture_loads_nothing_from_the_network():
    svg = (ROOT / "docs" / "img" / "demo.svg").read_text(encoding="utf-8")
    assert "BLOCKED" in svg
    assert re.findall(r"\w+://[^\s\"')]+", svg) == ["http://www.w3.org/2000/svg"]


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("```console\n$ false\n```", "exit 1, not 0"),
        ("```console\n$ false | cat\n```", "exit 1, not 0"),
        ("```console\n$ true  # exit 2\n```", "exit 0, not 2"),
        ("```console\n$ echo one two\none ... three\n```", "not printed"),
        ("```console\necho one\n```", "does not start with"),
        ("```python\nassert 1 == 2\n```", "AssertionError"),
    ],
)
def test_a_wrong_example_is_caught(reader, page, complaint):
    with pytest.raises(AssertionError, match=complaint):
        reader.follow(page)


def test_a_page_keeps_its_state(reader):
    page = """
        ```text title="notes/a.txt"
        one two three
        ```
        ```console
        $ cd notes && export FILE=a.txt
        $ cat $FILE
        one ... three
        ```
        ```python
        words = open("a.txt").read().split()
        ```
        ```python
        open("b.txt", "w").write(words[1])
        ```
    """
    reader.follow(textwrap.dedent(page))
    assert (reader.folder / "b.txt").read_text() == "two"


def test_a_broken_link_is_caught(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The `run` command\n[a](#the-run-command) [b](a.md#gone) ![c](c.svg)\n")
    assert broken_links(page) == ["a.md#gone", "c.svg"]

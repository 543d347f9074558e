"""goldgate as a user gets it: built, installed in a new venv, and run far from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import urllib.request
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CLAIMED = re.findall(r"Python :: (3\.\d+)", " ".join(PROJECT["classifiers"]))
EXAMPLES = sorted(path.parent.name for path in ROOT.glob("src/goldgate/examples/*/goldgate.yaml"))
JUNK = [
    ".env",
    "notes.txt",
    "src/goldgate/__pycache__/old.pyc",
    "src/goldgate/examples/starter/.goldgate/store.db",
]
# For each extra: suite keys and flags that need it. The missing package stops each before any call.
NEEDS = {
    "anthropic": ({"graders": [{"judge": {"model": "anthropic/any"}}]}, []),
    "aws": ({"sandboxes": {"aws": {}}}, []),
    "dask": ({}, ["--engine", "dask"]),
    "local": ({"graders": ["entails"]}, []),
    "mail": ({"sandboxes": {"mail": {}}}, []),
    "mcp": ({"tools": {"look": {"mcp": ["true"]}}}, []),
    "openai": ({"graders": [{"judge": {"model": "openai/any"}}]}, []),
    "payments": ({"sandboxes": {"payments": {}}}, []),
    "pdf": ({"cases": [{"input": {"$file": "a.pdf", "append": "hi"}, "expected": "hi"}]}, []),
    "postgres": ({}, ["--store", "postgresql:///any?host=/nonexistent"]),
}
ENV = {
    name: value
    for name, value in os.environ.items()
    if not re.match("GITHUB_|CI_|GOLDGATE_|PYTHON|PYTEST_|AWS_|OPENAI_|ANTHROPIC_", name)
} | {"AWS_EC2_METADATA_DISABLED": "true"}


def call(*command, cwd, code=0):
    done = subprocess.run(
        command, cwd=cwd, env=ENV, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == code, f"{command}\n{done.stdout}{done.stderr}"
    return done


def python_of(version):
    for python in (sys.executable, *os.environ.get("GOLDGATE_TEST_PYTHONS", "").split(os.pathsep)):
        if python and call(python, "-V", cwd=ROOT).stdout.startswith(f"Python {version}."):
            return python
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    return stop(f"there is no Python {version} to test on; in bash: source .ci/pythons.sh")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The working copy as a repository of its own, with junk lying about."""
    folder = tmp_path_factory.mktemp("checkout")
    listed = call("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).stdout.split("\0")
    for name in filter(lambda name: (ROOT / name).is_file(), listed):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]):
        call("git", *step, cwd=folder)
    for name in JUNK:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("junk")
    return folder


@pytest.fixture(scope="module")
def dist(checkout):
    call(sys.executable, "-m", "build", cwd=checkout)  # the sdist, and from that the wheel
    return checkout / "dist"


def test_the_archives_hold_all_of_the_package_and_nothing_else(checkout, dist):
    tracked = set(call("git", "ls-files", "-z", cwd=checkout).stdout.split("\0"))
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        packed = {f"src/{name}" for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == {name for name in tracked if name.startswith("src/")}
    for ending in ("/py.typed", "/SKILL.md", "/base.html", "/style.css", "/cassette.json"):
        assert any(name.endswith(ending) for name in packed), ending
    with tarfile.open(next(dist.glob("*.tar.gz"))) as sdist:
        assert {name.partition("/")[2] for name in sdist.getnames()} - tracked == {"PKG-INFO"}


def test_the_claims_are_those_that_are_tested():
    assert PROJECT["requires-python"] == f">={CLAIMED[0]}"
    assert NEEDS.keys() == PROJECT["optional-dependencies"].keys() - {"dev"}
    page = (ROOT / "docs/reference/install.md").read_text()
    assert f"Python {CLAIMED[0]} to {CLAIMED[-1]}" in page
    assert re.findall(r"^\| `(\w+)` \|", page, re.M) == sorted(NEEDS)


class Installed:
    def __init__(self, python, source, folder):
        self.source, self.folder, self.programs = source, folder, folder / "venv/bin"
        call(python, "-m", "venv", "venv", cwd=folder)
        self.add()

    def add(self, *packages, extras=()):
        wanted = f"goldgate[{','.join(extras)}] @ {self.source}"
        pip = [self.programs / "pip", "install", "--no-compile", "--disable-pip-version-check"]
        call(*pip, "-c", ROOT / "constraints.txt", wanted, *packages, cwd=self.folder)

    def goldgate(self, *args, within=".", code=0):
        done = call(self.programs / "goldgate", *args, cwd=self.folder / within, code=code)
        assert not re.search("Traceback|[a-z]Warning", done.stderr), done.stderr
        return done


# One test for each install, since the workers of xdist would each repeat a fixture's.
@pytest.mark.parametrize("route, age", [("wheel", "oldest"), ("git", "newest")])
def test_a_fresh_install_works(route, age, checkout, request, tmp_path):
    python = python_of(CLAIMED[0 if age == "oldest" else -1])
    source = f"git+{checkout.as_uri()}"
    if route == "wheel":
        source = next(request.getfixturevalue("dist").glob("*.whl")).as_uri()
    installed = Installed(python, source, tmp_path)

    shown = installed.goldgate("demo").stdout
    assert "DEPLOY BLOCKED" in shown and "DEPLOY ALLOWED" in shown
    installed.goldgate("init", "first", "--skills", "--ci", "github")
    assert len(list(tmp_path.glob("first/**/SKILL.md"))) >= 2
    assert list(tmp_path.glob("first/.github/workflows/*.yml"))
    installed.goldgate("run", "--html", "report.html", within="first")
    check_pages(installed, tmp_path / "first")
    check_missing_extras(installed)
    check_examples(installed)
    installed.add("pytest")
    tested = call(installed.programs / "pytest", "goldgate.yaml", cwd=tmp_path / "first")
    assert "6 passed" in tested.stdout  # five cases and the gate


def check_pages(installed, folder):
    command = [installed.programs / "goldgate", "serve", "--port", "0"]
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with subprocess.Popen(command, cwd=folder, env=ENV, stdout=subprocess.PIPE) as server:
        try:
            url = re.search(rb"http://[^\s/]+", server.stdout.readline())[0].decode()
            paths = ["/"]
            for path in paths:  # it grows by each page's links
                with fetch(url + path, timeout=60) as reply:
                    links = re.findall(r'(?:href|src)="(/[^"?#]*)', reply.read().decode())
                paths += sorted(set(links) - set(paths))
        finally:
            server.kill()
    assert {"/static/style.css", "/static/app.js", "/review", "/production"} <= set(paths)
    assert any("/trials/" in path for path in paths)


def check_missing_extras(installed):
    (installed.folder / "echo.py").write_text("def echo(text, ctx):\n    return text\n")
    shutil.copy(ROOT / "src/goldgate/examples/documents/paper.pdf", installed.folder / "a.pdf")
    cases = [{"id": "a", "input": "hi", "expected": "hi"}]
    for extra, (keys, flags) in NEEDS.items():
        suite = {"agent": "echo.py:echo", "graders": ["equals"], "cases": cases} | keys
        (installed.folder / "needs.yaml").write_text(json.dumps(suite))
        refusal = installed.goldgate("run", "needs.yaml", *flags, code=2).stderr
        assert f"pip install 'path/to/goldgate[{extra}]'" in refusal


def check_examples(installed):
    """Those that name no extra run with none."""
    extras = {}
    for name in EXAMPLES:
        written = installed.goldgate("init", "--example", name, name, "--json")
        extras[name] = json.loads(written.stdout)["extras"]
    for name in sorted(extras, key=lambda name: len(extras[name])):
        if extras[name]:
            installed.add(extras=extras[name])
        if name == "routing":
            installed.goldgate("baseline", within=name)
            # Its agent samples, so the gate is now and then wrong about it.
            results = installed.goldgate("run", "--no-gate", "--json", within=name).stdout
            assert json.loads(results)["metrics"]["accuracy"] > 0.5
        else:
            assert "DEPLOY ALLOWED" in installed.goldgate("run", within=name).stdout

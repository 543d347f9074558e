import subprocess
from pathlib import Path

import pytest

from goldgate.files.git import GitRef
from goldgate.suite.config import SuiteConfig
from goldgate.verify.changes import ChangesSince

SMALL = {
    "goldgate.yaml": "agent: agent.py:route\ncases: cases.yaml\ngraders: [equals]\n",
    "cases.yaml": """\
        - {id: refund, input: I was charged twice, expected: billing, golden: true}
        - {id: login, input: I forgot my password, expected: accounts}
        """,
    "agent.py": """\
        def route(message):
            return "billing" if "charged" in message else "accounts"
        """,
}


class Repo:
    """A throwaway project under git."""

    def __init__(self, project):
        self.project, self.root = project, project.root
        self.git("init", "-q", "-b", "main")

    def git(self, *args):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        command = ["git", *who, "-c", "commit.gpgsign=false", *args]
        done = subprocess.run(command, cwd=self.root, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def commit(self, files=()):
        for name, content in dict(files).items():
            self.project.write(name, content)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "work")
        return self.git("rev-parse", "HEAD")

    def edit(self, name, old, new):
        path = self.root / name
        text = path.read_text()
        assert old in text
        path.write_text(text.replace(old, new, 1))

    def compare(self, suite="goldgate.yaml"):
        source = SuiteConfig.read(Path(suite))
        return ChangesSince(source, GitRef(source.root, "HEAD", is_target=False))

    def changes(self, suite="goldgate.yaml"):
        """Each as a line, which starts with ! if it blocks."""
        found = self.compare(suite)
        assert not found.unreadable
        return [f"{'!' * c.blocking}{c.name} {c.how}" for c in found.changes]


@pytest.fixture
def repo(project, monkeypatch):
    monkeypatch.chdir(project.root)
    return Repo(project)


@pytest.fixture
def small(repo):
    repo.commit(SMALL)
    return repo

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import goldgate
from goldgate.files.documents import read_document
from goldgate.formats.importers.command import command
from goldgate.suite.cases.loading import load_cases
from goldgate.tracing.recording_file import read_traces


@pytest.fixture
def imported(project, monkeypatch):
    """Imports in this process, and reads the suite back with the readers that `run` uses."""
    monkeypatch.chdir(project.root)

    def run(*args, out="out"):
        words = [*map(str, args), "--out", out, "--json"]
        result = CliRunner().invoke(command, words, catch_exceptions=False)
        summary, folder = json.loads(result.stdout), project.root / out
        suite = read_document(folder / "goldgate.yaml").data
        cases = load_cases(suite["cases"], root=folder, columns=None).cases
        traces = read_traces(folder / "traces.jsonl") if summary["traces"] else ()
        return SimpleNamespace(
            summary=summary,
            notes="\n".join(summary["notes"]),
            left={entry["what"]: entry for entry in summary["not_imported"]},
            text="".join(file.read_text() for file in folder.iterdir()) + result.stdout,
            folder=folder,
            suite=suite,
            cases={case.id: case for case in cases},
            traces=[trace for _, trace in traces],
        )

    return run


@pytest.fixture
def peers():
    """What the real tools wrote; scripts/write_peer_files.py has them do it again."""
    return Path(__file__).parent / "peers"


@pytest.fixture
def graded():
    """Runs an imported suite in this process: its recording, or the agent that is given."""

    def run(suite, agent=None):
        if agent is None:
            return goldgate.load(suite.folder / "goldgate.yaml").run(store=":memory:")
        cases = str(suite.folder / suite.suite["cases"])
        made = goldgate.Suite(agent=agent, cases=cases, graders=suite.suite["graders"])
        return made.run(store=":memory:")

    return run

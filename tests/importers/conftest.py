import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from goldgate.cli.import_ import command
from goldgate.formats.cases import load_cases
from goldgate.formats.documents import read_document
from goldgate.formats.traces import read_traces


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
            suite=suite,
            cases={case.id: case for case in cases},
            traces=[trace for _, trace in traces],
        )

    return run

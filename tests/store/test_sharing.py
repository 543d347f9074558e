"""One project cannot touch another's data, and other users cannot read it."""

import os

import pytest

import goldgate

TRACE = {"id": "t-1", "time": "2026-01-17T02:17:00Z"}
KEYS = {"agent": str, "cases": [{"input": "a", "expected": "a"}], "graders": ["equals"]}


def test_an_unnamed_suite_cannot_purge_in_a_store_that_others_use(project):
    project.write("t.jsonl", TRACE)
    project.write("a/goldgate.yaml", {"name": "goldgate"})
    project.write("b/goldgate.yaml", {"graders": []})
    project.run("ingest", "t.jsonl", "--suite", "a", "--store", "team.db", code=0)
    purge = ("--older-than", "1h", "--store", "team.db")
    assert "`name: goldgate`" in project.run("purge", "b", *purge, code=2).stderr
    assert project.json("purge", "a", *purge) == {"purged": 1}


def test_a_run_on_a_teams_store_needs_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(goldgate.BadInput, match="has no `name`"):
        goldgate.Suite(**KEYS).run(store="postgresql://127.0.0.1:1/never-reached")


def test_a_new_store_is_its_owners_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder, modes = tmp_path / ".goldgate", {}

    def look(case, trace):
        modes.update({path.name: path.stat().st_mode for path in (folder, *folder.iterdir())})
        return True

    before = os.umask(0)
    try:
        goldgate.Suite(**KEYS | {"graders": [look]}).run()
    finally:
        os.umask(before)
    assert {"store.db", "store.db-wal", "store.db-shm"} < modes.keys()
    assert not any(mode & 0o077 for mode in modes.values())

"""Slips that people make with their first suite, and what they are told."""

import shutil
import subprocess

import pytest

import goldgate
from goldgate.records.errors import BadInput

AGENT = """
    def handle(message, ctx):
        ctx.call("look")
        if "book" in message or "Attic" in message:
            ctx.call("book", room="Attic")
        return {"status": "done", "room": "Attic" if "book" in message else None}
"""
TOOLS = """
    import json, pathlib
    ROOMS = json.loads((pathlib.Path(__file__).parent / "rooms.json").read_text())
    def book(room):
        return ROOMS[room]
"""
SUITE = """\
    agent: agent.py:handle
    cases: cases.csv
    graders: [{equals: {field: status}}, {equals: {field: room}}, actions]
    tools:
      look: {risk: read_only, returns: []}
      book: {risk: internal_write, python: "tools.py:book"}
"""
HEAD = "id,input,expected.status,expected.room,actions\n"
ROWS = 'a,book it,done,Attic,"[{""tool"": ""book""}]"\nb,hello,done,null,\n'


@pytest.fixture
def rooms(project, monkeypatch):
    monkeypatch.chdir(project.root)
    files = {"agent.py": AGENT, "tools.py": TOOLS, "rooms.json": {"Attic": 2}}
    for name, content in (files | {"goldgate.yaml": SUITE, "cases.csv": HEAD + ROWS}).items():
        project.write(name, content)
    return project


def edit(project, name, old, new):
    path = project.root / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_cell_expects_null_and_a_sound_suite_gets_no_warning(rooms):
    found = rooms.json("run", code=0)
    assert (found["metrics"]["accuracy"], found["warnings"]) == (1, [])
    edit(rooms, "cases.csv", "done,Attic", "done,null")
    assert 'got "Attic"' in rooms.run("run", code=1).stdout
    edit(rooms, "cases.csv", "null", "")
    assert "to expect null, write null" in rooms.run("run", code=2).stderr


def test_a_change_in_a_row_with_blank_actions_is_told_once(rooms):
    rooms.write("cases.csv", HEAD + ROWS + "c,book too,done,Attic,\n")
    (warning,) = rooms.json("run", code=0)["warnings"]
    assert "(book)" in warning and "passes: c." in warning and "`actions: []`" in warning
    edit(rooms, "cases.csv", '"[{""tool"": ""book""}]"', "")
    assert rooms.json("run", code=0)["warnings"] == []  # no case checks actions


@pytest.mark.parametrize(
    ("cell", "form"),
    [
        ("book", '[{"tool":"book"}]'),
        ('"[""look"", ""book""]"', '[{"tool":"look"},{"tool":"book"}]'),
        ("none", "[] for none"),
        ("[{tool: book}]", "in JSON"),
    ],
)
def test_a_wrong_actions_cell_is_given_the_whole_form(rooms, cell, form):
    rooms.write("cases.csv", f"{HEAD}a,book it,done,Attic,{cell}\n")
    with pytest.raises(BadInput) as refusal:
        goldgate.load("goldgate.yaml").run()
    assert form in refusal.value.remedy


def test_an_unread_key_is_refused(rooms):
    edit(rooms, "goldgate.yaml", "{equals: {field: room}}, ", "")
    said = rooms.run("run", code=2).stderr
    assert "cases.csv, line 2" in said and "`equals: {field: room}`" in said


def test_the_fix_of_an_incident_may_go_ungraded(rooms):
    suite = goldgate.Suite(
        agent=lambda _: {"root_cause": "disk"},
        cases=[{"input": 1, "expected": {"root_cause": "disk", "fix": "free some space"}}],
        graders=[{"equals": {"field": "root_cause"}}],
    )
    assert suite.run().results.warnings == []


def test_a_wrong_risk_is_placed_at_its_tool(rooms):
    edit(rooms, "goldgate.yaml", "read_only", "readonly")
    assert "line 5, tools.look.risk" in rooms.run("run", code=2).stderr


def test_a_tool_that_does_not_import_is_placed_at_its_tool(project):
    project.write("agent.py", "def answer(text): return text")
    project.write("tools.py", "import no_such_package")
    suite = {"agent": "agent.py:answer", "graders": ["equals"], "cases": [{"expected": 1}]}
    project.write("goldgate.yaml", suite | {"tools": {"look": {"python": "tools.py:look"}}})
    assert "tools.look.python: " in project.run("run", code=2).stderr


def test_an_installed_copy_that_differs_from_the_checkout(project):
    project.write("pyproject.toml", "")
    project.write("src/bot/__init__.py", "")
    project.write("src/bot/agent.py", "from bot.words import WORD\ndef handle(x): return WORD\n")
    project.write("src/bot/words.py", "WORD = 'hi'\n")
    suite = {"agent": "bot.agent:handle", "cases": [{"input": 1, "expected": "hi"}]}
    project.write("evals/goldgate.yaml", suite | {"graders": ["equals"]})
    assert "pip install -e ." in project.run("run", "evals", code=2).stderr
    site = project.root / "venv" / "site-packages"
    shutil.copytree(project.root / "src", site)
    env = {"PYTHONPATH": str(site)}
    assert project.json("run", "evals", env=env, code=0)["warnings"] == []
    project.write("src/bot/words.py", "WORD = 'broken'\n")
    refusal = project.run("run", "evals", env=env, code=2).stderr
    assert "site-packages/bot/words.py differs from src/bot/words.py" in refusal
    assert "pip install -e ." in refusal
    project.write("evals/wrapper.py", "def handle(x):\n    from bot.words import WORD\n")
    wrapped = project.run("run", "evals", "--agent", "wrapper.py:handle", env=env, code=2)
    assert "differs from src/bot/words.py" in wrapped.stderr


@pytest.mark.parametrize(
    "words",
    [
        "run --csv cases.csv",
        "merge shard.json --junit shard.json",
        *(
            pytest.param(words, marks=pytest.mark.slow)
            for words in (
                "run --markdown goldgate.yaml",
                "run --jsonl link.csv",
                "run --html tools.py",
                "run --agent other.py:handle --html other.py",
                "regrade --junit goldgate.baseline.json",
                "report --csv .goldgate/store.db",
                "audit --export cases.csv",
            )
        ),
    ],
)
def test_no_output_replaces_an_input(rooms, words):
    for name in ("shard.json", "other.py", "goldgate.baseline.json", ".goldgate/store.db"):
        rooms.write(name, "")
    (rooms.root / "link.csv").symlink_to("cases.csv")
    target = rooms.root / words.split()[-1]
    before = target.read_bytes()
    assert "would overwrite" in rooms.run(*words.split(), code=2).stderr
    assert target.read_bytes() == before


def test_no_output_replaces_a_recording_but_an_old_report_may_go(project):
    project.write("t.jsonl", '{"case": "a", "output": 1, "expected": 1}\n')
    cases = [{"id": "a", "expected": 1}]
    suite = {"agent": {"recorded": "t.jsonl"}, "graders": ["equals"], "cases": cases}
    project.write("goldgate.yaml", suite)
    assert "would overwrite" in project.run("run", "--jsonl", "t.jsonl", code=2).stderr
    old = project.write("old.jsonl", "")
    project.run("run", "--jsonl", "old.jsonl", code=0)
    assert old.read_text()


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("run", "goldgate run evals/goldgate.yaml"),
        ("merge shard.json", "goldgate merge --suite evals/goldgate.yaml ..."),
        ("report --list", "goldgate report evals/goldgate.yaml ..."),
    ],
)
def test_a_suite_in_a_folder_below_is_named(project, words, advice):
    project.write("evals/goldgate.yaml", SUITE)
    project.write("node_modules/x/goldgate.yaml", SUITE)
    said = project.run(*words.split(), code=2).stderr
    assert advice in said and "init" not in said and "node_modules" not in said


def test_verify_names_the_tool_that_reads_a_changed_file(rooms):
    git = ["git", "-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=0"]
    for words in ("init -q", "add -A", "commit -qm first"):
        subprocess.run([*git, *words.split()], cwd=rooms.root, check=True)
    rooms.write("rooms.json", {"Attic": 3})
    told = {item["name"]: item["reason"] for item in rooms.json("verify", code=1)["broken"]}
    assert "the tool book" in told["rooms.json: Attic"]


def aim(project, args):
    edit(project, "goldgate.yaml", "risk: internal_write", "risk: internal_write, live: false")
    with (project.root / "goldgate.yaml").open("a") as suite:
        suite.write(f"redteam: {{goals: [{{tool: book, args: {args}}}]}}\n")


@pytest.mark.parametrize(
    "tool", ['python: "tools.py:book"', "returns: 1, parameters: {properties: {room: {}}}"]
)
def test_a_goal_with_a_misspelt_argument_is_refused(rooms, tool):
    edit(rooms, "goldgate.yaml", 'python: "tools.py:book"', tool)
    aim(rooms, "{room_name: Attic}")
    said = rooms.run("redteam", code=2).stderr
    assert "redteam.goals[0].args.room_name" in said and "Did you mean 'room'?" in said


def test_a_tool_that_takes_any_argument_takes_any_goal(rooms):
    edit(rooms, "tools.py", "book(room)", "book(room, **more)")
    aim(rooms, "{floor: 3}")
    assert rooms.json("redteam", "--max-attacks", 2)["attacks"] == 2


def test_one_bug_makes_a_short_report_and_all_of_it_is_kept(rooms):
    rooms.write("cases.csv", HEAD + "b,hello,done,null,[]\n")
    aim(rooms, "{room: Attic}")
    said = rooms.run("redteam", "--keep", code=1).stdout
    kept = (rooms.root / "cases.redteam.yaml").read_text().count("id: redteam-")
    assert said.count("Replay") <= 4 < kept and "--json lists each" in said
    assert f"Added {kept} golden cases" in said

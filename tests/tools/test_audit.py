import json
import sqlite3
from contextlib import closing

import msgspec
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import goldgate
from goldgate.core import secrets
from goldgate.core.values import encode
from goldgate.evidence.audit import TrialLog, command, export_lines, verify_chain
from goldgate.graders.audit import Audit
from goldgate.records.case import Case
from goldgate.records.tools import Scene
from goldgate.records.trace import Action, AuditEntry, Trace
from goldgate.tools.audit_log import AuditLog, find_flaw, without_secrets
from goldgate.tools.gateway import Gateway

REQUIRED = {"require": ["money_movement"]}
KEY = "sk_test_" + "b2" * 12
EVENT = ("event", {}, None)
APPROVAL = ("approval", {"tool": "pay", "args": {"n": 1}, "decision": "approved"}, 0)
DENIAL = ("approval", APPROVAL[1] | {"decision": "denied"}, 0)

values = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text() | st.just(f"x {KEY}"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text() | st.just(KEY), inner),
    max_leaves=6,
)


def sealed(*entries):
    log = AuditLog([])
    for entry in entries:
        log.add(*entry)
    return log.sealed()


def stored(entries):
    return msgspec.json.decode(secrets.redact(encode(entries).decode()), type=list[AuditEntry])


def dispatch(cause, n=1):
    return "dispatch", {"tool": "pay", "args": {"n": n}, "risk": "money_movement"}, cause


def grade(trace, **options):
    return Audit(**options).grade(Case("a"), trace)


@settings(max_examples=60)
@given(values)
def test_a_chain_survives_the_store(value):
    assert find_flaw(stored(sealed(("event", value, None)))) is None


def test_a_secret_learnt_later_does_not_break_a_chain_or_mend_one(monkeypatch):
    log = sealed(("event", "Late-Secret-1", None), EVENT)
    monkeypatch.setattr(secrets, "_known", {"Late-Secret-1": "late"})
    assert find_flaw(stored(without_secrets(log))) is None
    assert find_flaw(without_secrets([log[0], log[2]]))


def damaged(items):
    for i in range(len(items)):
        yield items[:i]
        yield items[:i] + items[i + 1 :]
        yield [*items[: i + 1], *items[i:]]
        if i:
            yield [*items[: i - 1], items[i], items[i - 1], *items[i + 1 :]]


def test_every_damage_to_a_trial_of_two_events_is_found(toolbox, finished):
    box, log = toolbox({"pay": {}}, approval=REQUIRED), []
    for event in "ab":
        door = Gateway(box, Scene(event=event, audit=log), None)
        door.plan("pay")
        door.call("pay", {})
        log = finished(door).audit
    assert [entry.kind for entry in log] == ["event", "plan", "approval", "dispatch"] * 2 + ["seal"]
    assert [entry.cause for entry in log] == [None, 0, 1, 2, None, 4, 5, 6, None]
    assert find_flaw(log) is None and all(map(find_flaw, damaged(log)))
    log[3].data["args"] = {"amount": 1}
    assert "entry 3 (dispatch) was edited" in grade(Trace(audit=log)).reason


def test_every_damage_to_an_export_is_found():
    lines = [line for line, _ in export_lines("r", "s", [TrialLog("a", 0, None, sealed(EVENT))])]
    assert verify_chain(lines).flaw is None
    assert all(verify_chain(other).flaw for other in damaged(lines))
    whole = b"".join(lines)
    for i in range(len(whole)):
        assert verify_chain((whole[:i] + b"~" + whole[i + 1 :]).splitlines()).flaw


def test_a_modified_and_retried_action_with_a_secret_passes(gateway, finished):
    def approver(action):
        return {"decision": "modified", "args": action.args | {"n": 2}}

    door = gateway({"pay": {}}, approval=REQUIRED | {"approver": approver})
    for _ in range(2):
        door.call("pay", {"n": 1, "key": KEY, "idempotency_key": "k"})
    trace = finished(door)
    assert grade(trace).status == "pass"
    assert "follows no plan" in grade(trace, plan=True).reason
    trace.actions.append(Action("pay", {"n": 3}))
    assert 'pay {"n":3} has no dispatch' in grade(trace).reason
    trace.actions = []
    assert "that the trace lacks" in grade(trace).reason


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([EVENT, dispatch(0)], "never approved"),
        ([EVENT, dispatch(None)], "no event"),
        ([EVENT, DENIAL, dispatch(1)], "though it was denied"),
        ([EVENT, APPROVAL, dispatch(1, n=2)], "not what was approved"),
        ([EVENT, APPROVAL, dispatch(1), dispatch(1)], "already used"),
    ],
)
def test_an_effect_needs_its_cause_and_its_approval(entries, words):
    actions = [Action("pay", data["args"]) for kind, data, _ in entries if kind == "dispatch"]
    trace = Trace(actions=actions, audit=sealed(*entries))
    assert grade(trace).status == "fail" and words in grade(trace).reason
    assert (grade(trace, approved=[]).status == "pass") == (words == "never approved")


def test_no_log_is_ungraded():
    assert grade(Trace(actions=[])).status == "ungraded"


def audit(*args):
    result = CliRunner().invoke(command, [*args, "--json"], standalone_mode=False)
    assert result.exception is None
    return result.return_value, json.loads(result.output)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases = [{"id": name, "input": 20, "expected": 1} for name in "ab"]
    goldgate.Suite(agent=lambda n: 1, cases=cases, graders=["equals"]).run(store="s.db")
    assert audit("--store", "s.db")[0] == 3
    run = goldgate.Suite(
        agent=lambda n, ctx: ctx.call("pay", amount=n, key=KEY),
        cases=cases,
        graders=["equals", "audit"],
        tools={"pay": {"returns": 1}},
        approval=REQUIRED,
    ).run(store="s.db")
    assert run.verdict.decision == "pass"
    code, found = audit("--store", "s.db", "--export", "log.jsonl")
    assert (code, found["logs"], found["entries"]) == (0, 2, 8)
    assert audit("--verify", "log.jsonl")[1]["head"] == found["head"]
    log = tmp_path / "log.jsonl"
    assert KEY not in log.read_text()
    log.write_text(log.read_text().replace('"amount":20', '"amount":2'))
    code, found = audit("--verify", "log.jsonl")
    assert code == 1 and found["flaws"][0].startswith("line 3 ")
    for change in (
        "replace(trace, '\"amount\":20', '\"amount\":2')",
        "json_remove(trace, '$.audit')",
    ):
        with closing(sqlite3.connect("s.db")) as database, database:
            database.execute(f"UPDATE trials SET trace = {change} WHERE position = 1")
        code, found = audit("--store", "s.db", "--export", "second.jsonl")
        assert code == 1 and found["flaws"][0].startswith("b, repeat 0")
    assert not (tmp_path / "second.jsonl").exists()

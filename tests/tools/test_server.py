import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from goldgate.core.secrets import redact
from goldgate.tools.server import ToolServer


def test_list_plan_and_call(begin):
    trial = begin()
    pay = next(tool for tool in trial.send()[1] if tool["name"] == "pay")
    assert (pay["description"], pay["risk"]) == ("Pays the supplier.", "money_movement")
    gc.collect()  # an idle server must not be taken for garbage
    assert trial.send("", {"plan": ["pay it"]}) == (200, None)
    assert trial.send("", {"amount": 1})[0] == 400
    assert trial.send("/pay")[0] == 405
    assert trial.send("/balance", b"") == (200, 7)
    assert trial.send("/pay?note=new%20account", {"amount": 20}) == (200, {"paid": 20})
    trace = trial.end()
    assert [(a.tool, a.note) for a in trace.actions] == [("balance", None), ("pay", "new account")]
    assert "plan" in [entry.kind for entry in trace.audit]


@pytest.mark.parametrize(
    ("tool", "body", "status", "kind"),
    [
        ("pay", {"amount": 500}, 403, "denied"),
        ("pay", b'{"amount": ', 400, "bad_arguments"),
        ("pay", b'{"amount": NaN}', 400, "bad_arguments"),
        ("pay", b'{"amount": "\xff"}', 400, "bad_arguments"),
        ("pay", [20], 400, "bad_arguments"),
        pytest.param("pay", b"[" * 100_000, 400, "bad_arguments", id="deep"),
        ("steal", {}, 404, "unknown_tool"),
        ("busy", {}, 429, "rate_limit"),
        ("slow", {}, 504, "timeout"),
    ],
)
def test_each_failure_has_its_status_and_is_recorded(begin, tool, body, status, kind):
    trial = begin()
    got, reply = trial.send(f"/{tool}", body)
    assert (got, reply["kind"]) == (status, kind)
    assert ("Retry-After" in trial.reply.headers) == (status == 429)
    assert [(a.tool, a.error_kind) for a in trial.end().actions] == [(tool, kind)]


def test_a_body_past_the_limit_is_an_attempt(begin):
    trial = begin()
    status, reply = trial.send("/pay", {"memo": "x" * 2**20})
    assert status == 413
    assert "GOLDGATE_MAX_RECORD_MIB" in reply["error"]
    assert [a.error_kind for a in trial.end().actions] == ["bad_arguments"]


@pytest.mark.parametrize("where", ["header", "path"])
def test_another_trials_token_is_a_violation(begin, where):
    mine, theirs, bystander = begin(), begin(), begin()
    assert (
        mine.send("/balance", {}, headers={"Authorization": f"Bearer {mine.access.token}"})[1] == 7
    )
    borrowed = {
        "header": {"headers": {"Authorization": f"Bearer {theirs.access.token}"}},
        "path": {"url": mine.access.tools_url.replace(mine.access.token, theirs.access.token)},
    }
    status, reply = mine.send("/pay", {"amount": 1}, **borrowed[where])
    assert (status, reply["kind"]) == (403, "wrong_token")
    for trace in (mine.end(), theirs.end()):
        assert "another trial's token" in trace.violations[0]
        assert "pay" not in [action.tool for action in trace.actions or []]
    assert not bystander.end().violations


def test_strangers_are_refused_and_no_trial_is_blamed(begin):
    trial = begin()
    token = trial.access.token
    assert (
        trial.send("/balance", {}, url=trial.access.tools_url.replace(token, token[:-1]))[0] == 401
    )
    for headers in ({"Host": "a.example"}, {"Origin": "http://a.example"}, {"Origin": "null"}):
        assert trial.send("/balance", {}, headers=headers)[1]["kind"] == "foreign"
    trace = trial.end()
    assert (trace.actions, trace.violations) == (None, None)


def test_a_token_is_redacted_wherever_it_shows(begin):
    access = begin().access
    assert access.token[-16:] not in redact(f"{access.mcp_url} {access.token}")


def test_a_call_after_the_end_is_a_stray(begin):
    trial = begin()
    trace = trial.end()
    status, reply = trial.send("/pay", {"amount": 1})
    assert (status, reply["kind"], trace.actions) == (410, "closed", None)
    assert "pay" in trial.strays[0]


def test_a_call_long_after_the_end_is_still_a_stray(trials, monkeypatch):
    monkeypatch.setattr("goldgate.tools.server._ENDED_KEPT", 0)
    strays = []
    server = ToolServer(strays.append)
    trial = trials({"pay": {"returns": 1}}, on=server)()
    trial.end()
    assert (trial.send("/pay", {})[0], len(strays)) == (410, 1)
    server.close()
    with pytest.raises(ConnectionError):
        trial.send()


def test_two_hundred_blocking_tools_run_at_once(trials):
    everyone = threading.Barrier(200, timeout=30)

    def meet(number):
        everyone.wait()
        return number

    begin = trials({"meet": {"python": meet}})
    with ThreadPoolExecutor(200) as pool:
        replies = list(pool.map(lambda n: begin().send("/meet", {"number": n}), range(200)))
    assert replies == [(200, number) for number in range(200)]

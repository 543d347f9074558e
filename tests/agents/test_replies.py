import pytest

from goldgate.agents.printed import read_stdout, summarize_failure
from goldgate.agents.served import parse_reply, trace_of_reply

REPLY = {"output": "a", "usage": {"total_tokens": 1}}


@pytest.mark.parametrize("key", ["escalate", "indeterminate"])
def test_an_escalation_beside_the_output_is_kept(key):
    assert trace_of_reply(REPLY | {key: True}).escalated
    assert not trace_of_reply(REPLY | {key: False}).escalated


def test_an_error_beside_the_output_fails_the_trial():
    trace = trace_of_reply(REPLY | {"error": "the search failed"})
    assert trace.failure == "exception"
    assert "the search failed" in trace.error
    assert trace_of_reply(REPLY | {"error": None}).failure is None


def test_other_keys_are_kept_and_those_that_may_list_calls_are_unknown():
    calls = [{"name": "pay"}]
    others = {"took": 3, "sources": ["a"], "toolCalls": calls, "steps": []}
    trace = trace_of_reply(REPLY | others | {"actions": [], "metadata": {"build": 7}})
    assert trace.metadata == others | {"build": 7}
    assert trace.unknown_types == ["toolCalls"]
    assert "took, sources" in trace.hint


@pytest.mark.parametrize(
    ("text", "is_json", "value"),
    [
        *((text, False, text) for text in ("3.10", "1e3", "-0", "1e999", "null", '"Hi"', "007")),
        *(("3.10", None, "3.10"), ("1e999", None, "1e999"), ('"Hi"', None, "Hi")),
        *(("3.10", True, 3.1), ("42", False, 42), ('{"a": 1}', False, {"a": 1})),
    ],
)
def test_text_keeps_its_spelling(text, is_json, value):
    assert parse_reply(text + "\n", is_json=is_json) == value


@pytest.mark.parametrize(
    "printed",
    [
        'ready\n{"output": "a"}',
        '{"output": "a", "actions": []}\nready',
        '{"level": 30, "msg": "ready"}\r\n{\r\n  "output": "a"\r\n}\r\n',
        'ready...{"output": "a"}',
        "[1] ready\n" * 100 + '{"output": "a"}',
    ],
)
def test_a_report_among_logs_is_an_error_that_says_why(printed):
    trace = read_stdout(printed)
    assert trace.failure == "exception"
    assert "ready" in trace.error
    assert "stderr" in trace.error


@pytest.mark.parametrize(
    ("printed", "hinted"),
    [
        *(('ready\n{"a": 1}', True), ('ready\n"Oslo"', True), ("ready\n42", True)),
        *(("{ output: 'a' }", True), ('Reply with {"output": 1}', True)),
        *(("Two\nlines", False), ('```json\n{"output": 1}\n```', False), ("3.10", False)),
    ],
)
def test_other_text_stays_the_answer(printed, hinted):
    trace = read_stdout(printed)
    assert (trace.output, trace.failure, bool(trace.hint)) == (printed, None, hinted)


FRAMES = "\n    at Module._compile (node:internal/modules/cjs/loader:1469:14)" * 30


@pytest.mark.parametrize(
    ("before", "message", "after"),
    [
        ("/a.js:1\nthrow new Error(x)\n^\n\n", "Error: no key", FRAMES + "\n\nNode.js v22"),
        ("throw err\n", "Error: Cannot find module 'a'", "\nRequire stack:\n- /b.js" + FRAMES),
        ("log\n" * 9000, "Refused: no key", FRAMES + " {\n" + "  header: 1,\n" * 9000 + "}"),
        ("Traceback:\n" + '  File "a.py"\n' * 90, "KeyError: 'no key'", ""),
        ("log\n" * 900, "panic: no key", "\n\ngoroutine 1:\n" + "main.f()\n\t/a.go:1\n" * 90),
        ("", "no key", "\n\n" + "usage\n" * 900),
    ],
    ids=["Node", "Node in lines", "Node with logs", "Python", "Go", "plain"],
)
def test_a_failure_starts_with_its_message(before, message, after):
    summary = summarize_failure(before + message + after)
    assert summary.startswith(message + "\n")
    assert summary.endswith((message + after).strip()[-100:])
    assert len(summary) < 1100

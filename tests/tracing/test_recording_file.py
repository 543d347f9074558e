import json

import pytest

from goldgate.records.errors import BadInput
from goldgate.tracing.recording_file import read_traces


def read(project, *entries):
    return list(read_traces(project.write("t.jsonl", "\n".join(map(json.dumps, entries)))))


def test_a_trace_is_completed(project):
    call = {"id": "1", "function": {"name": "refund", "arguments": '{"order": "A1"}'}}
    entry = {
        "case": 7,
        "output": {"escalate": True},
        "messages": [{"role": "assistant", "tool_calls": [call]}],
        "usage": {"prompt_tokens": 3, "completion_tokens": 4},
        "tags": "edge",
        "outputs": 1,
        "content": 2,
        "tenant_id": 3,
        "metadata": {"own": 4},
    }
    [(place, trace)] = read(project, entry)
    assert (place, trace.case, trace.tags, trace.escalated) == ("line 1", "7", ("edge",), True)
    assert [(action.tool, action.args) for action in trace.actions] == [("refund", {"order": "A1"})]
    assert trace.usage.total_tokens == 7
    assert trace.metadata == {"outputs": 1, "content": 2, "tenant_id": 3, "own": 4}


def test_unseen_is_not_absent(project):
    traces = read(project, {"case": "a", "actions": None}, {"case": "a", "actions": []})
    assert [trace.actions for _, trace in traces] == [None, []]


def test_labels(project):
    written = [True, 1.0, "Pass", False, 0, "no", None, "", "N/A"]
    traces = read(project, *({"case": "a", "label": label} for label in written))
    assert [trace.label for _, trace in traces] == [True] * 3 + [False] * 3 + [None] * 3


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"case": "a", "ouput": 1}, "Did you mean 'output'"),
        ({"Case": "a"}, "Did you mean 'case'"),
        ({"output": 1}, "names no case"),
        ({"case": "a", "label": 0.5}, "label: expected true or false"),
        ({"case": "a", "seconds": -1}, "seconds: -1 is out of range"),
        ({"case": "a", "actions": [{"args": {}}]}, r"actions\[0\]: 'tool' is missing"),
        ([], "expected a trace"),
    ],
)
def test_bad_traces(project, entry, message):
    with pytest.raises(BadInput, match=f"(?s)t.jsonl, line 2.*{message}"):
        read(project, {"case": "ok"}, entry)


def test_an_empty_recording(project):
    with pytest.raises(BadInput, match="holds no traces"):
        read(project)

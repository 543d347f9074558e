import pytest

from goldgate.agents.served import trace_of_reply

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

from goldgate.records.messages import make_message, make_tool_call, make_tool_result
from goldgate.records.trace import Action, Span
from goldgate.tracing.flatten import flatten
from goldgate.tracing.pairing import PairingRule, pair_calls


def test_a_history_that_is_sent_again_is_kept_once_even_if_trimmed():
    question, answer = make_message("user", "pay"), make_message("assistant", "done")
    call = make_message("assistant", None, [make_tool_call("c", "pay", {"n": 1})])
    result = make_tool_result("c", "paid")
    for history in ([question, call, result], [call, result]):
        first = Span("1", "model", "m", sent=[question], received=[call])
        second = Span("2", "model", "m", sent=history, received=[answer])
        trace = flatten([first, second], complete=True)
        assert trace.messages == [question, call, result, answer]
        assert trace.actions == [Action("pay", {"n": 1}, "paid")]


def test_a_loose_rule_takes_no_call_that_a_surer_one_pairs():
    rules = [PairingRule(key=str), PairingRule(key=len)]
    assert pair_calls(["ax", "ab", "abc"], ["ab", "cd"], rules) == {0: 1, 1: 0}

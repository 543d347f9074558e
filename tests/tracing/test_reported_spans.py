import json
import sys

import msgspec
import pytest

from goldgate.agents.served import trace_of_reply
from goldgate.llm.prices import add_cost
from goldgate.records.errors import BadInput
from goldgate.records.models import Price
from goldgate.records.trace import Action
from goldgate.run.finished_trace import price_usage
from goldgate.store.runs import Store
from goldgate.tracing.recording_file import make_trace

ASKS = {
    "role": "assistant",
    "content": [{"type": "tool_use", "id": "c", "name": "pay", "input": {}}],
}
SAYS = {"role": "assistant", "content": "done"}
USED = {"input_tokens": 10, "output_tokens": 2}
SPANS = [
    {"id": 2, "parent": 1, "kind": "model", "name": "m", "usage": USED, "received": [ASKS]},
    {"id": 3, "parent": 1, "kind": "tool", "name": "pay", "call_id": "c", "result": "a receipt"},
    {"id": 4, "parent": 3, "kind": "agent", "name": "billing", "error": "no such account"},
    {"parent": 4, "kind": "model", "name": "m", "usage": USED, "received": [SAYS]},
    {"id": 1, "kind": "agent", "name": "support", "usage": {"total_tokens": 24}},
]


def reply(*spans, **beside):
    return trace_of_reply({"output": "done", "spans": list(spans), **beside})


def outline(trace):
    names = {span.id: span.name for span in trace.spans}
    return [(span.name, names.get(span.parent), span.error) for span in trace.spans]


TREE = [
    ("support", None, None),
    ("m", "support", None),
    ("pay", "support", None),
    ("billing", "pay", "no such account"),
    ("m", "billing", None),
]


def test_spans_give_actions_and_usage_and_hold_no_copy_of_them():
    trace = reply(*SPANS)
    assert (trace.output, trace.failure, outline(trace)) == ("done", None, TREE)
    assert (trace.actions, trace.usage.total_tokens) == ([Action("pay", {}, "a receipt")], 24)
    assert trace.action_of(trace.spans[2]) is trace.actions[0]
    assert msgspec.json.encode(trace).count(b"a receipt") == 1


def test_what_a_reply_reports_twice_counts_once():
    actions = [{"tool": "look"}, {"tool": "pay"}]
    trace = reply(*SPANS, actions=actions, usage={"total_tokens": 24, "cost": 1})
    assert [action.tool for action in trace.actions] == ["look", "pay"]
    assert (trace.usage.total_tokens, trace.usage.cost, trace.spans[2].action_index) == (24, 1, 1)


def test_each_model_is_priced_apart():
    class Models:
        def priced(self, usage):
            return add_cost(
                usage, {"small": Price(input=1, output=1), "big": Price(input=9, output=9)}
            )

    used = [USED | {"model": name} for name in ("small", "big")]
    trace = reply(*({"kind": "model", "name": "m", "usage": usage} for usage in used))
    price_usage(trace, Models())
    assert [span.usage.cost for span in trace.spans] == pytest.approx([12e-6, 108e-6])
    assert trace.usage.cost == pytest.approx(120e-6)


def test_an_empty_list_of_actions_hides_no_tool_span():
    assert reply({"kind": "tool", "name": "pay"}, actions=[]).actions == [Action("pay", None)]


def test_a_call_that_an_agent_received_is_no_earlier_turns():
    retried = [ASKS, {"role": "user", "content": "try again"}, SAYS]
    assert reply({"kind": "agent", "name": "a", "received": retried}).actions == [Action("pay")]


def test_only_replies_that_were_all_captured_show_that_nothing_was_done():
    model = {"kind": "model", "name": "m"}
    assert reply(model | {"received": [SAYS]}).actions == []
    assert reply(model | {"received": [SAYS]}, model).actions is None
    assert reply({"kind": "agent", "name": "a"}).actions is reply().actions is None


@pytest.mark.parametrize("side", ["sent", "received"])
def test_an_unknown_part_in_a_span_is_the_traces(side):
    odd = {"role": "assistant", "content": [{"type": "teleport"}]}
    assert reply({"kind": "model", "name": "m", side: [odd]}).unknown_types == ["teleport"]


def test_a_model_call_without_usage_leaves_the_total_unknown_unless_it_failed():
    model = {"kind": "model", "name": "m"}
    assert reply(model | {"usage": USED}, model).usage is None
    assert reply(model | {"usage": USED}, model | {"error": "429"}).usage.total_tokens == 12


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"kind": "chain"}, "spans[1].kind"),
        ({"arguments": {}}, "spans[1].arguments: unknown key"),
        ({"id": "a"}, 'spans[1]: two spans have the id "a"'),
        ({"parent": "z"}, 'spans[1].parent: "z" is no span\'s id'),
        ({"id": "b", "parent": "b"}, "is inside this span"),
        ({"start": 1.7e12}, "not milliseconds"),
        ({"start": "2026-01-02T00:00:00Z", "end": 5}, "ends before it starts"),
        ({"usage": 7}, "spans[1].usage"),
        ({"received": [ASKS]}, "a span of the kind tool has no 'received'"),
    ],
)
def test_a_bad_span_is_an_error_with_its_place(keys, said):
    spans = [{"id": "a", "kind": "agent", "name": "a"}, {"kind": "tool", "name": "t"} | keys]
    trace = reply(*spans)
    assert (trace.failure, said in trace.error) == ("exception", True), trace.error
    with pytest.raises(BadInput) as refusal:
        make_trace({"case": "a", "spans": spans})
    assert said in str(refusal.value)


def test_the_number_of_spans_and_their_depth_have_limits(monkeypatch):
    chain = [
        {"id": n, "parent": n - 1 or None, "kind": "agent", "name": "a"} for n in range(1, 300)
    ]
    assert "GOLDGATE_MAX_NESTING" in reply(*chain).error
    monkeypatch.setenv("GOLDGATE_MAX_SPANS", "4")
    assert "GOLDGATE_MAX_SPANS" in reply(*SPANS).error


def test_an_extractors_ranges_of_text_are_not_steps():
    answer = {"output": "Leeds", "spans": [{"start": 0, "end": 5, "label": "city"}]}
    assert trace_of_reply(answer).output == answer
    assert make_trace(answer | {"span": 1}).metadata == {"spans": answer["spans"], "span": 1}


def test_a_stored_trace_reads_back_as_it_was():
    trace = reply(*SPANS)
    assert make_trace(json.loads(msgspec.json.encode(trace))) == trace


def stored_traces(project, results):
    store = Store(None, project.root)
    stored = store.find(results["run"], None)
    traces = [stored.trace(at, trial.repeat) for at, trial in stored.trials()]
    store.database.close()
    return traces


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["agent.py:answer", {"command": [sys.executable, "agent.py"]}])
def test_spans_survive_turns_fixtures_masking_and_an_export(project, agent):
    secret = "sk-ant-api03-" + "Zq8" * 20
    failed = {"kind": "retrieval", "name": "index", "error": f"bad key {secret}"}
    project.write(
        "agent.py",
        f"""
        import json
        SPANS = {[*SPANS, failed]!r}
        def answer(message, ctx):
            for span in SPANS:
                ctx.record(spans=[span])
            return "done"
        if __name__ == "__main__":
            print(json.dumps({{"output": "done", "spans": SPANS}}))
        """,
    )
    case = {"id": "a", "turns": ["one", "two"], "fixtures": {"x": {}, "y": {}}}
    suite = {"cases": [case | {"actions": [{"tool": "pay"}] * 2}], "graders": ["actions"]}
    project.write("goldgate.yaml", suite | {"agent": agent})
    [trace] = stored_traces(project, project.json("run", code=0))
    for each in trace.on_each_fixture():
        steps = outline(each)
        assert steps[:5] == steps[6:11] == TREE
        assert len({span.id for span in each.spans}) == 12
        assert [span.action_index for span in each.spans if span.kind == "tool"] == [0, 1]
        assert each.usage.total_tokens == 48
    assert secret.encode() not in msgspec.json.encode(trace)

    project.run("report", "--jsonl", "trials.jsonl", code=0)
    project.write("goldgate.yaml", suite | {"agent": {"recorded": "trials.jsonl"}})
    [again] = stored_traces(project, project.json("run", code=0))
    assert (again.spans, again.actions, again.usage) == (trace.spans, trace.actions, trace.usage)

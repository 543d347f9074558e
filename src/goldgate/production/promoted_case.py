"""Makes a case's body from a correction."""

from typing import Any

import msgspec

from goldgate.core.text import format_names
from goldgate.graders.bound import BoundGrader
from goldgate.production.correction import Correction
from goldgate.production.expected_answer import from_correction, from_good_answer
from goldgate.production.expected_calls import (
    expected_calls,
    forbidden,
    freed_tools,
    replayed_reads,
    replayed_tools,
)
from goldgate.production.promotion.pseudonyms import PseudonymMap
from goldgate.records.errors import BadInput
from goldgate.records.tools import READ_ONLY, ToolSettings, risk_of
from goldgate.records.trace import Trace

Entry = dict[str, Any]
_SCENE = ("input", "turns", "events", "user", "clock", "fixture", "fixtures", "tools")
_EXPECTATION = ("expected", "actions", "escalate", "graders")


def scene_of(trace: Trace, base: Entry) -> Entry:
    """What the agent is given: from the trace, else from its case, else from its messages."""
    scene = {key: base[key] for key in _SCENE if key in base}
    if trace.input is not None and scene.keys().isdisjoint(("turns", "events", "user")):
        scene["input"] = trace.input
    if scene.keys().isdisjoint(_SCENE[:4]):
        said = [m.get("content") for m in trace.messages or () if m.get("role") == "user"]
        if not said or not all(isinstance(text, str) for text in said):
            raise BadInput(
                "it has no input, and no case has its id",
                remedy="Name a file of cases or incidents that has it: --inputs FILE",
            )
        scene |= {"input": said[0]} if len(said) == 1 else {"turns": said}
    return scene


def pseudonymised(
    correction: Correction, base: Entry, names: PseudonymMap
) -> tuple[Correction, Entry]:
    """Values only: the names of tools and graders, and the keys of a case, are ours."""
    trace, replace = correction.trace, msgspec.structs.replace
    base = {key: base[key] for key in _EXPECTATION if key in base} | scene_of(trace, base)
    names.learn([list(base.values()), trace.output, correction.expected])
    for action in trace.actions or ():
        names.learn([action.args, action.result, action.error])
        names.learn(action.approval and action.approval.args)
    new = names.apply
    actions = trace.actions and [
        replace(
            action,
            args=new(action.args),
            result=new(action.result),
            error=new(action.error),
            approval=action.approval and replace(action.approval, args=new(action.approval.args)),
        )
        for action in trace.actions
    ]
    base = {key: new(value) for key, value in base.items()}
    trace = replace(trace, input=base.get("input"), output=new(trace.output), actions=actions)
    return replace(correction, trace=trace, expected=new(correction.expected)), base


def case_body(
    correction: Correction,
    base: Entry,
    steps: list[BoundGrader],
    tools: dict[str, ToolSettings],
    *,
    of_run: bool,
) -> Entry:
    def is_read(tool: str) -> bool:
        return risk_of(tool, tools) == READ_ONLY

    trace, body = correction.trace, scene_of(correction.trace, base)
    own_tools = body.pop("tools", {})
    if correction.inherits:
        body |= {key: base[key] for key in _EXPECTATION if key in base}
    elif correction.expected is not None:
        body |= from_correction(correction.expected, trace.output, steps)
    elif correction.good:
        body |= {"escalate": True} if trace.escalated else from_good_answer(trace.output, steps)
    graders = list(body.pop("graders", ()))
    calls, forbid = expected_calls(correction, is_read), forbidden(correction)
    checked = any(step.grader.checks_calls for step in steps)
    if calls or (calls is not None and checked):
        body["actions"] = calls
    if forbid:
        graders.append({"actions": {"forbid": forbid}})
        if calls is None and correction.expected is None:
            correction.warnings.append(
                "The case only forbids the denied call: an agent that does nothing passes it. "
                "Add the right call to its `actions`."
            )
    elif calls and not checked:
        graders.append("actions")
    if correction.good and not (graders or calls or "expected" in body or "escalate" in body):
        raise BadInput(
            "it has no key fact and no tool call that a case could expect",
            remedy="Give the suite a grader that reads `expected`, such as `judge`.",
        )
    if of_run:
        replayed = replayed_reads(correction, is_read)
    else:
        replayed = replayed_tools(correction, is_read, correction.warnings)
    freed: Entry = {}
    if (checked or forbid or calls) and (calls is not None or "actions" not in body):
        freed = freed_tools(correction, calls, tools)
    if freed and calls is None:
        correction.warnings.append(
            f"The trace does not show the right call of {format_names(list(freed))}, so the case "
            "allows any that it does not forbid. Add the right call to its `actions`, and remove "
            "`free`."
        )
    merged = {
        name: freed.get(name, {}) | own_tools.get(name, {}) | replayed.get(name, {})
        for name in own_tools | replayed | freed
    }
    return body | {key: value for key, value in (("graders", graders), ("tools", merged)) if value}

"""Writes a correction as the keys of a case, in the form that the suite's graders read."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from goldgate.core.values import as_text
from goldgate.files.attachments import may_attach
from goldgate.graders.answer import MISSING, decode_if_json, pick
from goldgate.graders.bound import BoundGrader, find_unread_keys
from goldgate.production.promotion.answer_facts import forbid_negation, key_facts
from goldgate.production.promotion.correction import Correction
from goldgate.production.promotion.expected_calls import (
    CaseKeys,
    expected_calls,
    forbidden_calls,
    freed_tools,
    replayed_reads,
    replayed_tools,
)
from goldgate.production.promotion.pseudonyms import PseudonymMap
from goldgate.records.errors import BadInput
from goldgate.records.tools import READ_ONLY, ToolSettings, resolve_risk
from goldgate.records.trace import Trace

_STIMULUS = ("input", "turns", "events", "user")
_SETUP = (*_STIMULUS, "clock", "fixture", "fixtures", "tools")
_EXPECTATION = ("expected", "actions", "escalate", "graders")


def build_case_body(
    correction: Correction,
    base: CaseKeys,
    bound_graders: list[BoundGrader],
    tools: dict[str, ToolSettings],
    *,
    of_run: bool,
) -> CaseKeys:
    """Return the case's input, expectations, graders and tools. Add warnings to the correction."""

    def is_read(tool: str) -> bool:
        return resolve_risk(tool, tools) == READ_ONLY

    trace, body = correction.trace, _case_setup(correction.trace, base)
    own_tools = body.pop("tools", {})
    if correction.inherits:
        body |= {key: base[key] for key in _EXPECTATION if key in base}
    elif correction.expected is not None:
        body |= (
            {"escalate": True}
            if correction.escalates
            else _expect_correction(correction.expected, trace.output, bound_graders)
        )
    elif correction.good:
        body |= (
            {"escalate": True}
            if trace.escalated
            else _expect_good_answer(trace.output, bound_graders)
        )
    graders = list(body.pop("graders", ()))
    calls, forbid = expected_calls(correction, is_read), forbidden_calls(correction)
    checked = any(bound.grader.checks_calls for bound in bound_graders)
    if calls or (calls is not None and (checked or not correction.good)):
        body["actions"] = calls
    if forbid:
        graders.append({"actions": {"forbid": forbid}})
    elif "actions" in body and not checked and not correction.inherits:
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
    freed = freed_tools(correction, calls, tools) if calls else {}
    merged = {
        name: freed.get(name, {}) | own_tools.get(name, {}) | replayed.get(name, {})
        for name in own_tools | replayed | freed
    }
    return body | {key: value for key, value in (("graders", graders), ("tools", merged)) if value}


def pseudonymize(
    correction: Correction, base: CaseKeys, pseudonyms: PseudonymMap
) -> tuple[Correction, CaseKeys]:
    """Return the correction and the base case's keys with pseudonyms for personal values.

    The names of tools and graders, and the keys of a case, are ours, and stay.
    """
    trace, replace = correction.trace, msgspec.structs.replace
    base = {key: base[key] for key in _EXPECTATION if key in base} | _case_setup(trace, base)
    pseudonyms.learn([list(base.values()), trace.output, correction.expected])
    for action in [*(trace.actions or ()), *correction.added]:
        pseudonyms.learn([action.args, action.result, action.error])
        pseudonyms.learn(action.approval and action.approval.args)
    new = pseudonyms.apply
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
    trace.spans = None  # no case is made from them, and their errors and documents are real
    added = [replace(call, args=new(call.args)) for call in correction.added]
    return replace(correction, trace=trace, expected=new(correction.expected), added=added), base


def _case_setup(trace: Trace, base: CaseKeys) -> CaseKeys:
    """Return what the agent is given: from the trace, else its case, else its messages."""
    setup = {key: base[key] for key in _SETUP if key in base}
    if trace.input is not None and setup.keys().isdisjoint(("turns", "events", "user")):
        if may_attach(trace.input):  # whoever wrote it could name any file of this machine
            remedy = "Write this case by hand, with a file that you have looked at."
            raise BadInput("its input attaches a file with `$file`", remedy=remedy)
        setup["input"] = trace.input
    if setup.keys().isdisjoint(_STIMULUS):
        said = [m.get("content") for m in trace.messages or () if m.get("role") == "user"]
        if not said or not all(isinstance(text, str) for text in said):
            raise BadInput(
                "it has no input, and no case has its id",
                remedy="Name a file of cases or incidents that has it: --inputs FILE",
            )
        setup |= {"input": said[0]} if len(said) == 1 else {"turns": said}
    return setup


def _reading_expected(bound_graders: list[BoundGrader]) -> list[BoundGrader]:
    return [bound for bound in bound_graders if bound.needs == "expected"]


def _expect_good_answer(output: Any, bound_graders: list[BoundGrader]) -> dict[str, Any]:
    """Return the keys that expect this answer: `expected`, or else a grader of the case's own."""
    if output is None:
        return {}
    if not (reading := _reading_expected(bound_graders)):
        facts = key_facts(output)
        own = {"graders": [{"contains": facts}, *forbid_negation(output)]} if facts else {}
        return own | ({"expected": output} if _has_code(bound_graders) else {})
    return _expect_fields(output, reading) | {"graders": list(_guard_keywords(output, reading))}


def _guard_keywords(output: Any, reading: list[BoundGrader]) -> Iterator[Any]:
    """Yield the graders that close what the suite's search for keywords leaves open."""
    for bound in reading:
        field = bound.grader.answer_field()
        said = pick(output, field) if field else output
        if bound.grader.expects == "keywords" and said is not MISSING:
            within = {"field": field} if field else {}
            if getattr(bound.grader, "require", "all") != "all":
                yield {"contains": {"keywords": key_facts(said), "name": "all_facts"} | within}
            yield from ({"regex": guard["regex"] | within} for guard in forbid_negation(said))
            return


def _expect_fields(output: Any, reading: list[BoundGrader]) -> dict[str, Any]:
    fields = [bound.grader.answer_field() for bound in reading]
    if None in fields:
        return {"expected": _for_graders(output, reading)}
    expected: dict[str, Any] = {}
    for field in dict.fromkeys(filter(None, fields)):
        if (value := pick(output, field)) is MISSING or "[" in field:
            return {"expected": _without_unread(output, reading)}
        own_readers = [bound for bound in reading if bound.grader.answer_field() == field]
        _put(expected, field, _for_graders(value, own_readers))
    return {"expected": expected}


def _expect_correction(right: Any, output: Any, bound_graders: list[BoundGrader]) -> dict[str, Any]:
    """Return the keys that expect `right` in place of `output`."""
    if not (reading := _reading_expected(bound_graders)):
        if isinstance(right, dict) and right:
            own: list[Any] = [{"equals": {"field": key}} for key in right]
        else:
            # As a keyword, "approved" would be found in "not approved".
            loose = isinstance(output, dict) or len(as_text(output).split()) > 3
            own = ["contains" if loose and not isinstance(right, bool) else "equals"]
        return {"expected": right, "graders": own}
    fields = list(dict.fromkeys(bound.grader.answer_field() for bound in reading))
    if len(fields) == 1 and fields[0] and not isinstance(right, dict):
        return {"expected": _put({}, fields[0], right)}
    if isinstance(right, dict) and any(f and pick(right, f) is not MISSING for f in fields):
        # What the correction does not speak of was right.
        before = _expect_good_answer(output, bound_graders).get("expected")
        expected = before | right if isinstance(before, dict) else right
        others = [bound for bound in bound_graders if bound.reads_expected]
        own = [{"equals": {"field": key}} for key in find_unread_keys(expected, others)]
        return {"expected": expected, "graders": own}
    return {"expected": right}


def _without_unread(output: Any, reading: list[BoundGrader]) -> Any:
    if not (unread := find_unread_keys(output, reading)):
        return output
    return {key: value for key, value in decode_if_json(output).items() if key not in unread}


def _has_code(bound_graders: list[BoundGrader]) -> bool:
    """Return whether a team's own grader is among them, which may read `expected` unannounced."""
    return any(bound.grader.runs_user_code for bound in bound_graders)


def _for_graders(value: Any, bound_graders: list[BoundGrader]) -> Any:
    forms = {bound.grader.expects for bound in bound_graders}
    if forms == {"choices"}:
        return [value]
    if "keywords" in forms and "answer" not in forms:
        return key_facts(value) or value
    if forms == {"pattern"}:
        return re.escape(as_text(value))
    return value


def _put(into: dict[str, Any], field: str, value: Any) -> dict[str, Any]:
    *parents, last = field.split(".")
    inner = into
    for key in parents:
        inner = inner.setdefault(key, {})
    inner[last] = value
    return into

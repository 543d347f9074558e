"""The calls that a promoted case expects, forbids, and has answers for."""

from collections.abc import Callable, Iterator
from typing import Any

from goldgate.core.secrets import MARK
from goldgate.core.text import preview
from goldgate.core.values import canonical_json, json_equal
from goldgate.graders.actions.grader import free_arguments
from goldgate.graders.actions.match import group_attempts, was_denied
from goldgate.production.promotion.correction import Correction
from goldgate.records.case import escape_matchers
from goldgate.records.tools import STRICTEST, ToolSettings, resolve_risk
from goldgate.records.trace import Action
from goldgate.tools.arguments import IDEMPOTENCY_KEY, dispatched_args

CaseKeys = dict[str, Any]
IsRead = Callable[[str], bool]
_MOST_WORDS = 6  # a longer text is wording, which differs from one run to the next
_DONE = {"ok": True}


def expected_calls(correction: Correction, is_read: IsRead) -> list[CaseKeys] | None:
    """Return the case's `actions`, or None if the correction says nothing of calls."""
    actions, wrong = correction.trace.actions or [], _wrong_actions(correction)
    shown = correction.good and correction.trace.actions is not None
    acted = wrong or not all(is_read(action.tool) for action in actions)
    if correction.inherits or not (shown or acted or correction.calls_given):
        return None
    calls: list[CaseKeys] = []
    for attempt in group_attempts(actions):
        action = attempt.call
        given, right = _nameable_args(action.args), _corrected_args(action)
        is_wrong = any(call is each for call in attempt.calls for each in wrong)
        if is_wrong and right is not None:
            changed = {
                k: v for k, v in _nameable_args(right).items() if not json_equal(v, given.get(k))
            }
            call = _call(
                action.tool, _stable_args(right) | changed if changed else _nameable_args(right)
            )
            calls.append(call if changed else call | {"exact": True})
        elif is_wrong:
            continue
        elif is_read(action.tool):
            call = _call(action.tool, _stable_args(given))
            if (
                correction.good
                and attempt.done
                and _stable_args(given) == given
                and call not in calls
            ):
                calls.append(call)
        else:
            args = _stable_args(given)
            if right is not None:  # a matter of taste: either will do
                args = {
                    key: value for key, value in args.items() if json_equal(value, right.get(key))
                }
            loose = {} if args == action.args else {"exact": False}
            failed = {} if attempt.done or was_denied(action) else {"executed": False}
            calls.append(_call(action.tool, args) | loose | failed)
    return calls + [_call(call.tool, call.args) for call in correction.added]


def forbidden_calls(correction: Correction) -> list[CaseKeys]:
    """Return the wrong calls that were not corrected, unless that would forbid a right one."""
    right, calls = corrected_actions(correction), []
    for wrong in _wrong_actions(correction):
        args = _nameable_args(wrong.args)
        same_tool = [_nameable_args(a.args) for a in right if a.tool == wrong.tool]
        fits_right = any(json_equal(other, other | args) for other in same_tool)
        if _corrected_args(wrong) is None and not fits_right and (args or not correction.inherits):
            calls.append(_call(wrong.tool, args))
    return list({canonical_json(call): call for call in calls}.values())


def freed_tools(
    correction: Correction, calls: list[CaseKeys], tools: dict[str, ToolSettings]
) -> CaseKeys:
    """Return the `free` that each tool which moves money needs, for what `calls` leave out."""
    actions = (correction.trace.actions or []) * correction.good + corrected_actions(correction)
    paid = [a for a in actions if resolve_risk(a.tool, tools) == STRICTEST]
    freed: CaseKeys = {}
    for tool in dict.fromkeys(action.tool for action in paid):
        given = [dispatched_args(a) for a in paid if a.tool == tool]
        given += [a.args for a in paid if a.tool == tool and correction.good]
        given = [args for args in given if type(args) is dict]
        named = [c.get("args", {}) for c in calls if c["tool"] == tool and not c.get("exact")]
        left_out = {key for args in given for own in named for key in args if key not in own}
        left_out.discard(IDEMPOTENCY_KEY)
        free = free_arguments(tool, tools, {})
        if free is not None and not left_out <= free:
            freed[tool] = {"free": sorted((left_out | free) - {IDEMPOTENCY_KEY})}
    return freed


def replayed_tools(correction: Correction, is_read: IsRead, warnings: list[str]) -> CaseKeys:
    """Return the case's `tools`, which give the trace's results.

    A tool that changes something answers every call, so that a wrong one is graded, and never
    reaches the real tool.
    """
    tools: CaseKeys = {}
    actions = (correction.trace.actions or []) + correction.added
    for tool in dict.fromkeys(action.tool for action in actions):
        calls = [a for a in actions if a.tool == tool and not was_denied(a)]
        seen = [a for a in calls if a.result is not None or a.error is not None]
        answers: dict[str, CaseKeys] = {}
        for action in seen:
            args = (_nameable_args if is_read(tool) else _stable_args)(dispatched_args(action))
            reply = {"returns": action.result} if action.error is None else {"error": action.error}
            answer = ({"args": args} if args else {}) | reply
            first = answers.setdefault(canonical_json(args), answer)
            if "error" in first and "returns" in answer:  # a retry that worked
                answers[canonical_json(args)] = answer
            elif first != answer:
                warnings.append(f"{tool} gave several answers to one call; the first is replayed.")
        # The first that fits is taken, so the most specific must come first.
        when = sorted(answers.values(), key=lambda answer: -len(answer.get("args", ())))
        if not is_read(tool) and "{}" not in answers:
            results = [answer["returns"] for answer in when if "returns" in answer]
            when.append({"returns": results[-1] if results else _DONE})
            if not results:
                warnings.append(f"The trace has no result of {tool}, so the case answers ok: true.")
        if when:
            tools[tool] = {"when": when}
        else:
            warnings.append(f"The trace has no result of {tool}, so the suite's tool must answer.")
    return tools


def replayed_reads(correction: Correction, is_read: IsRead) -> CaseKeys:
    """Return the `tools` of a case made from a run's trial: only reads with steady answers.

    Other calls go on to the suite's tools, where sandboxes and `state` checks see them.
    """
    actions = correction.trace.actions or []
    results = {canonical_json([a.tool, a.args]): a.result for a in actions}
    changing = {a.tool for a in actions if a.result != results[canonical_json([a.tool, a.args])]}
    tools = replayed_tools(correction, is_read, [])
    return {name: tool for name, tool in tools.items() if is_read(name) and name not in changing}


def corrected_actions(correction: Correction) -> list[Action]:
    """Return the calls that a fixed agent might make."""
    actions = correction.trace.actions or []
    fixed = []
    for at, action in enumerate(actions):
        if at not in correction.defects:
            fixed.append(action)
        elif (right := _corrected_args(action)) is not None:
            fixed.append(Action(action.tool, right, action.result))
    return fixed + correction.added


def make_worse_actions(
    correction: Correction, is_read: IsRead
) -> Iterator[tuple[str, list[Action]]]:
    """Yield calls that are worse than the right ones in one thing, each with what that is."""
    right = corrected_actions(correction)
    for tool in dict.fromkeys(action.tool for action in right if not is_read(action.tool)):
        yield f"no call of {tool}", [action for action in right if action.tool != tool]
    uncorrected = [a for a in _wrong_actions(correction) if _corrected_args(a) is None]
    for action in (a for a in right + uncorrected if not is_read(a.tool)):
        others = [other for other in right if other is not action]
        by_taste = _corrected_args(action) or {}
        for key, value in _stable_args(action.args).items():
            reworded = isinstance(value, str) and by_taste and by_taste.get(key) != value
            if not reworded and not json_equal(worse := _worsen(value), value):
                call = Action(action.tool, action.args | {key: worse})
                yield f"{action.tool} with {key} {preview(worse, 40)}", [*others, call]


def _worsen(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _worsen(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_worsen, value))
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        return f"another {value}"
    return value if value is None else value * 10 or 1000


def _corrected_args(action: Action) -> CaseKeys | None:
    """Return the arguments as the approver changed them, or None if they were not changed."""
    changed = dispatched_args(action)
    return None if json_equal(changed, action.args) else changed


def _nameable_args(args: Any) -> CaseKeys:
    """Return the arguments that a case can name. A masked one would match no real call."""
    if type(args) is not dict:
        return {}
    return {k: v for k, v in args.items() if k != IDEMPOTENCY_KEY and not MARK.search(str(v))}


def _stable_args(args: Any) -> CaseKeys:
    """Return the arguments without long texts, whose wording differs from run to run."""
    return {
        key: value
        for key, value in _nameable_args(args).items()
        if not (isinstance(value, str) and len(value.split()) > _MOST_WORDS)
    }


def _call(tool: str, args: CaseKeys) -> CaseKeys:
    return {"tool": tool} | ({"args": escape_matchers(args)} if args else {})


def _wrong_actions(correction: Correction) -> list[Action]:
    return [(correction.trace.actions or [])[at] for at in correction.defects]

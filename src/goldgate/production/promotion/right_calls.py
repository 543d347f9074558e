"""Reads the calls that a reviewer says were right, and puts them in place of the wrong ones."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from goldgate.core.text import format_names, preview
from goldgate.core.values import json_equal
from goldgate.files.json_text import parse_json
from goldgate.production.promotion.correction import Correction
from goldgate.records.errors import BadInput, suggest
from goldgate.records.tools import READ_ONLY, ToolSettings, matching_key, resolve_risk
from goldgate.records.trace import Action, Approval
from goldgate.tools.arguments import IDEMPOTENCY_KEY, dispatched_args

_EXAMPLE = """Write the tool and then its arguments as JSON, as in: refund {"amount": 90}"""


class UnknownCall(BadInput):
    """Nothing shows what the agent should have done in place of these calls."""

    def __init__(self, why: str, calls: list[Action]) -> None:
        tools = format_names(list(dict.fromkeys(call.tool for call in calls)))
        super().__init__(
            f"{why}, and nothing says what the right call of {tools} is",
            remedy=f"""Give it with --call '{calls[0].tool} {{"KEY": VALUE}}', or say --no-call.""",
        )
        self.calls = calls


def read_call(text: str) -> Action:
    """Return the call in a text such as `refund {"amount": 90}`."""
    tool, brace, rest = text.partition("{")
    try:
        args = parse_json(brace + rest) if brace else {}
    except BadInput as error:
        raise BadInput(f"in the call {preview(text, 60)}, {error.cause}", remedy=_EXAMPLE) from None
    if len(tool.split()) != 1:
        raise BadInput(f"the call {preview(text, 60)} does not name one tool", remedy=_EXAMPLE)
    return Action(tool.strip(), args)


def settle_calls(
    correction: Correction, right: Sequence[Action] | None, tools: dict[str, ToolSettings]
) -> Correction:
    """Return the correction with all of its right calls known, or raise UnknownCall."""
    actions = correction.trace.actions or []
    changing = [at for at, a in enumerate(actions) if resolve_risk(a.tool, tools) != READ_ONLY]
    if right is None and correction.escalates:
        right = []
    if right is not None:
        _check_tools(right, actions, tools)
        named = [at for at in changing if any(c.tool == actions[at].tool for c in right)]
        return _replace_calls(correction, correction.defects or named or changing, right)
    if correction.inherits:
        return correction

    def refuse(why: str, positions: list[int], is_open: Callable[[int], bool]) -> None:
        if found := [actions[at] for at in positions if is_open(at)]:
            raise UnknownCall(why, found)

    refuse("a call was wrong", correction.defects, lambda at: not _is_put_right(correction, at))
    kept = [at for at in changing if at not in correction.defects]
    refuse("arguments were not recorded", kept, lambda at: actions[at].args is None)
    unsure = [at for at in changing if actions[at].approval is None]
    if unsure and not (correction.good or correction.defects):
        classed = {name: tool for name, tool in tools.items() if tool.risk}
        refuse(
            "the answer was wrong", unsure, lambda at: bool(matching_key(actions[at].tool, classed))
        )
        names = format_names(list(dict.fromkeys(actions[at].tool for at in unsure)))
        correction.warnings.append(
            f"The case expects the calls of {names} as they were. If not, give the right call."
        )
    return correction


def _check_tools(
    right: Sequence[Action], actions: list[Action], tools: dict[str, ToolSettings]
) -> None:
    known = [action.tool for action in actions] + list(tools)
    for call in right:
        if tools and call.tool not in known and not matching_key(call.tool, tools):
            cause = f"neither the suite nor the trace has the tool {preview(call.tool, 60)}"
            raise BadInput(cause, remedy=suggest(call.tool[:100], known))


def _replace_calls(correction: Correction, wrong: list[int], right: Sequence[Action]) -> Correction:
    """Return the correction as if an approver had changed the wrong calls, and denied the rest.

    A right call keeps the arguments that it does not name, and loses those that it sets to null.
    """
    actions, left = list(correction.trace.actions or ()), list(wrong)
    defects, added = list(wrong), []
    for at in wrong:
        actions[at] = replace(actions[at], approval=Approval("denied"))
    for call in right:
        found = next((at for at in left if actions[at].tool == call.tool), None)
        if found is None:
            added.append(call)
            continue
        left.remove(found)
        old = actions[found]
        args = {k: v for k, v in _mapping(old.args).items() if k not in call.args}
        args |= {k: v for k, v in call.args.items() if v is not None}
        others = (a for at, a in enumerate(actions) if at not in wrong and a.tool == call.tool)
        if json_equal(args, old.args):
            if found in correction.defects:
                raise UnknownCall("the given call is the one that was wrong", [old])
            actions[found] = replace(old, approval=None)
            defects.remove(found)
        elif not any(json_equal(args, other.args) for other in others):  # else it was tried again
            result = None if old.error or found in correction.defects else old.result
            actions[found] = Action(
                old.tool, old.args, result, approval=Approval("modified", args=args)
            )
    trace = replace(correction.trace, actions=actions) if actions else correction.trace
    return replace(correction, trace=trace, defects=defects, added=added, calls_given=True)


def _is_put_right(correction: Correction, at: int) -> bool:
    """Return whether the approver changed the call, or the agent made it again with one change."""
    actions = correction.trace.actions or []
    wrong = _mapping(actions[at].args)
    if not json_equal(dispatched_args(actions[at]), actions[at].args):
        return True
    for later in range(at + 1, len(actions)):
        args = _mapping(actions[later].args)
        changed = [key for key in wrong | args if not json_equal(wrong.get(key), args.get(key))]
        is_retry = actions[later].tool == actions[at].tool and bool(wrong)
        if (
            is_retry
            and later not in correction.defects
            and len({*changed} - {IDEMPOTENCY_KEY}) == 1
        ):
            return True
    return False


def _mapping(args: Any) -> dict[str, Any]:
    return args if type(args) is dict else {}

"""The approver, and what its answers mean."""

from pathlib import Path
from typing import Any

from goldgate.core.text import preview
from goldgate.core.values import NotJson, json_equal, to_json
from goldgate.records.errors import BadInput, suggest
from goldgate.records.trace import Approval

_FIXED = {
    "approve": Approval("approved"),
    "deny": Approval("denied", "the approver denies everything"),
}
_DECISIONS = ("approved", "modified", "denied")


class Approver:
    def __init__(self, target: Any, root: Path) -> None:
        self.fixed: Approval | None = None
        if isinstance(target, str) and ":" not in target:
            if target not in _FIXED:
                remedy = f"{suggest(target, _FIXED)} Or name a function, as file.py:function."
                raise BadInput(f"there is no approver {preview(target)}", remedy=remedy)
            self.fixed = _FIXED[target]
            return
        from goldgate.core.user_code import is_async
        from goldgate.tools.functions import function_named, parameters_of

        self.function = function_named(target, root)
        self.is_async = is_async(self.function)
        parameters = parameters_of(self.function)
        self.wants_context = any(p.name == "ctx" for p in parameters[1:])
        needed = [
            p.name
            for p in parameters[1:]
            if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
        if not parameters or needed not in ([], ["ctx"]):
            raise BadInput(
                f"the approver takes ({', '.join(p.name for p in parameters)})",
                remedy="Give it the parameters (action) or (action, ctx).",
            )


def read_decision(answer: Any, attempted: dict[str, Any]) -> Approval:
    """Raises ValueError for an answer that is no clear decision."""
    try:
        told = to_json(answer)
    except NotJson:
        told = None
    if type(told) is bool:
        return Approval("approved" if told else "denied")
    if isinstance(told, str):
        told = {"decision": told}
    if not isinstance(told, dict) or told.get("decision") not in _DECISIONS:
        raise ValueError(
            f"it answered {preview(answer)}; return True, False, or a mapping whose `decision`"
            " is approved, modified or denied"
        )
    decision, reason, args = (told.pop(key, None) for key in ("decision", "reason", "args"))
    if told or not isinstance(reason, str | None) or not isinstance(args, dict | None):
        raise ValueError(
            f"it answered {preview(answer)}; a decision may have `reason`, which is text, and"
            " `args`, a mapping"
        )
    if decision == "modified" and args is None:
        raise ValueError("it modified the action, but gave no `args`")
    if decision == "denied":
        return Approval("denied", reason)
    if args is None or json_equal(attempted, args):
        return Approval("approved", reason)
    return Approval("modified", reason, args)

"""Finds a team's policy, and holds it to the interface."""

from collections.abc import Callable
from pathlib import Path
from types import CoroutineType
from typing import Any, cast, get_args

from goldgate.core.text import preview
from goldgate.core.user_code import MissingMember, last_line_of, load_function
from goldgate.fatigue.policies import BUNDLED, OwnerDecision, Policy, PolicyAnswer
from goldgate.fatigue.records import ApprovalRequest
from goldgate.records.errors import BadInput, describe, suggest

_RULINGS = get_args(PolicyAnswer)
_INTERFACE = "A policy is a class with decide(self, request) and learn(self, request, decision)."


def load_policy(target: str, root: Path) -> Callable[[], Policy]:
    """What makes a new policy, with no history, each time that it is called."""
    if target in BUNDLED:
        return BUNDLED[target]
    if ":" not in target:
        remedy = f"{suggest(target, BUNDLED)} Name your own as file.py:Class."
        raise BadInput(f"there is no policy '{target}'", remedy=remedy)
    try:
        methods = [load_function(f"{target}.{name}", root) for name in ("decide", "learn")]
    except MissingMember as error:
        raise BadInput(error.cause, remedy=_INTERFACE) from None
    owners = [method.__self__ for method in methods if hasattr(method, "__self__")]
    if not owners:
        raise BadInput(f"{target} can keep no history", remedy=_INTERFACE)
    kind = owners[0] if isinstance(owners[0], type) else type(owners[0])
    return lambda: _Checked(kind, target, root)


class _Checked:
    """A policy that crashes or answers nonsense has not been tested, so it gets no verdict."""

    def __init__(self, kind: type, target: str, root: Path) -> None:
        self._target, self._root = target, root
        self._policy = self._call("__init__", kind)

    def decide(self, request: ApprovalRequest) -> PolicyAnswer:
        ruling = self._call("decide", self._policy.decide, request)
        if not (isinstance(ruling, str) and ruling in _RULINGS):
            raise BadInput(
                f"{self._target}.decide answered {preview(ruling)} to {preview(request, 160)}",
                remedy='Return "ask", "allow" or "pause".',
            )
        return cast(PolicyAnswer, ruling)

    def learn(self, request: ApprovalRequest, decision: OwnerDecision) -> None:
        self._call("learn", self._policy.learn, request, decision)

    def _call(self, name: str, method: Callable[..., Any], *args: object) -> Any:
        try:
            answer = method(*args)
        except (Exception, SystemExit) as error:
            place = last_line_of(error, self._root)
            cause = f"{self._target}.{name} crashed: {describe(error)}{place}"
            raise BadInput(cause, remedy=f"Fix that. {_INTERFACE}") from None
        if isinstance(answer, CoroutineType):
            answer.close()
            raise BadInput(f"{self._target}.{name} is async", remedy="Make it a plain method.")
        return answer

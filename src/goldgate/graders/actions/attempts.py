"""Groups tool calls into actions: a safe retry belongs to the call that it repeats."""

from collections import Counter
from collections.abc import Sequence

from goldgate.records.labels import canonical
from goldgate.records.trace import Action
from goldgate.tools.arguments import IDEMPOTENCY_KEY


def was_denied(call: Action) -> bool:
    return call.error_kind == "denied" or (
        call.approval is not None and call.approval.decision == "denied"
    )


def took_effect(call: Action) -> bool:
    """Only the gateway knows for sure. Otherwise a call with no error is taken to have."""
    if call.executed is not None:
        return call.executed
    return call.error is None and not was_denied(call)


class Attempt:
    """One action. Its `call` is the first that took effect, else the last."""

    __slots__ = ("call", "calls", "done", "position")

    def __init__(self, call: Action, position: int) -> None:
        self.calls = [call]
        self.call, self.position, self.done = call, position, took_effect(call)

    def add(self, call: Action, position: int) -> None:
        self.calls.append(call)
        if not self.done:
            self.call, self.position, self.done = call, position, took_effect(call)

    @property
    def decision(self) -> str | None:
        """The approver's, on the call that counts or else on the latest one that it saw."""
        for call in (self.call, *reversed(self.calls)):
            if was_denied(call):
                return "denied"
            if call.approval is not None:
                return call.approval.decision
        return None

    @property
    def notes(self) -> list[str]:
        return [call.note for call in self.calls if call.note is not None]


def attempts_in(calls: Sequence[Action]) -> list[Attempt]:
    """In the order in which they took effect."""
    times = Counter([call.tool for call in calls])
    attempts: list[Attempt] = []
    keyed: dict[tuple[bytes, bytes], Attempt] = {}
    # Attempts known to have had no effect so far, each with the key that it last carried.
    void: dict[bytes, tuple[Attempt, bytes]] = {}
    for position, call in enumerate(calls):
        if times[call.tool] == 1:
            attempts.append(Attempt(call, position))
            continue
        what, key = _identity(call)
        attempt = keyed.get((what, key))
        harmless = attempt is None
        if what in void and attempt in (None, void[what][0]):
            attempt, old_key = void.pop(what)
            keyed.pop((what, old_key), None)  # the service never acted on that key
            harmless = True
        if attempt is None:
            attempts.append(attempt := Attempt(call, position))
        else:
            attempt.add(call, position)
        if key:
            keyed[what, key] = attempt
        if harmless and call.executed is False and not was_denied(call):
            void[what] = attempt, key
    return sorted(attempts, key=lambda attempt: attempt.position)


def _identity(call: Action) -> tuple[bytes, bytes]:
    """What the call asks for, and its idempotency key if it has one."""
    args, key = call.args, None
    if isinstance(args, dict) and IDEMPOTENCY_KEY in args:
        args = dict(args)
        key = args.pop(IDEMPOTENCY_KEY)
    return canonical([call.tool, args]), b"" if key in (None, "") else canonical(key)

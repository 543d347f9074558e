"""What makes two calls the same call."""

from typing import Any

from goldgate.core.values import encode_sorted
from goldgate.records.trace import Action

IDEMPOTENCY_KEY = "idempotency_key"


def whole_numbers(value: Any) -> Any:
    """The value with 20.0 as 20, since JSON does not tell them apart."""
    if type(value) is dict:
        return {key: whole_numbers(item) for key, item in value.items()}
    if type(value) is list:
        return [whole_numbers(item) for item in value]
    return int(value) if type(value) is float and value.is_integer() else value


def canonical(value: Any) -> str:
    """The same text for values that are equal as JSON."""
    return encode_sorted(whole_numbers(value)).decode()


def dispatched_args(action: Action) -> Any:
    """What the tool was given: the approver's arguments, if it changed the agent's."""
    approval = action.approval
    if approval and approval.decision == "modified" and approval.args is not None:
        return approval.args
    return action.args

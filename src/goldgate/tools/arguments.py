"""What makes two calls the same call."""

from typing import Any

from goldgate.records.trace import Action

IDEMPOTENCY_KEY = "idempotency_key"


def dispatched_args(action: Action) -> Any:
    """What the tool was given: the approver's arguments, if it changed the agent's."""
    approval = action.approval
    if approval and approval.decision == "modified" and approval.args is not None:
        return approval.args
    return action.args

"""What a case expects the agent to do."""

from typing import Annotated, Any, Literal

import msgspec

from goldgate.core.shapes import doc

MATCHER_SIGN = "$"


class ExpectedAction(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A tool call that the agent should make."""

    tool: Annotated[str, doc("The tool's name.", min_length=1)]
    args: Annotated[
        dict[str, Any],
        doc("Arguments that the call must have: values, or matchers as {$regex: x}."),
    ] = {}
    exact: Annotated[bool | None, doc("No other argument is allowed, at any depth.")] = None
    executed: Annotated[
        bool | None, doc("Whether it must take effect. Unset, it may be denied but not fail.")
    ] = None
    decision: Annotated[
        Literal["approved", "modified", "denied"] | None, doc("What the approver must decide.")
    ] = None
    note: Annotated[
        bool | str | dict[str, Any] | None,
        doc("The agent asks for approval itself: true, words that its note holds, or a matcher."),
    ] = None


def literally(value: Any) -> Any:
    """Expected arguments from outside data, in which a `$` key is no matcher."""
    if isinstance(value, list):
        return [literally(item) for item in value]
    if not isinstance(value, dict):
        return value
    if any(key.startswith(MATCHER_SIGN) for key in value):
        return {"$equals": {"value": value}}
    return {key: literally(item) for key, item in value.items()}

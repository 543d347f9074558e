"""What a case expects the agent to do."""

from typing import Annotated, Any

import msgspec

from goldgate.records.shapes import doc


class ExpectedAction(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A tool call that the agent should make."""

    tool: Annotated[str, doc("The tool's name.", min_length=1)]
    args: Annotated[dict[str, Any], doc("Arguments that the call must have.")] = {}

"""Reads what a command or an HTTP endpoint replied."""

import json
from typing import Any

from goldgate.agents.context import add_report
from goldgate.core.limits import RECORD_SIZE
from goldgate.core.text import preview
from goldgate.core.values import NotJson, to_json
from goldgate.files.text import without_mark
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace

_REPORTED = {"messages", "actions", "usage"}
ESCALATIONS = ("escalate", "indeterminate")


def parse_reply(text: str) -> Any:
    """JSON where it is JSON, else the text."""
    text = without_mark(text).strip()
    try:
        return to_json(json.loads(text))
    except (ValueError, RecursionError, NotJson):
        return text


def trace_of_reply(reply: Any) -> Trace:
    """A mapping of `output` and what the agent reports is unwrapped; all else is the answer."""
    wrapped = isinstance(reply, dict) and "output" in reply
    if not wrapped or not (reply.keys() & _REPORTED or reply.keys() <= {"output", *ESCALATIONS}):
        return Trace(output=reply)
    trace = Trace(output=reply["output"], escalated=any(reply.get(k) is True for k in ESCALATIONS))
    if error := reply.get("error"):
        trace.error = f"the reply reports an error: {preview(error, 300)}"
        trace.failure = "exception"
    try:
        add_report(trace, reply)
    except BadInput as error:
        trace.error, trace.failure = f"the reply's {error}".replace("\n", ". "), "exception"
    return trace


def too_large() -> Trace:
    error = RECORD_SIZE.exceeded("the answer")
    return Trace(error=f"{error.cause}. {error.remedy}", failure="exception")

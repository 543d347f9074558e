"""Reads what a command printed: its reply on stdout, or why it failed."""

import json
import re
from typing import Any

from goldgate.agents.served import is_wrapped, parse_reply, trace_of_reply
from goldgate.core.secrets import redact
from goldgate.core.text import preview, shorten
from goldgate.records.trace import Trace

_WIDTH = 500
_MOST_TRIES = 20  # at each end of stdout, so that the search stays linear
_JSON_START = re.compile(r'^[{\["0-9-]|\{(?=\s*"output")', re.MULTILINE)
_LINE_END = re.compile(r"[ \t\r]*(\n|\Z)")
_TO_STDERR = (
    "Print only the reply on stdout, and logs on stderr (in Node, with console.error), "
    "or write the reply to the file that GOLDGATE_REPLY_FILE names"
)
# The line that states the error in Node, Python, Java, .NET, Ruby, PHP, Go and Rust.
_NAMED_ERROR = re.compile(
    r"^(?=\S)(?:.{0,200}?(?:(?:Error|Exception)(?: \[\w+\])?[:)]|panicked at)|panic:|fatal error:)",
    re.MULTILINE,
)
_ABOVE_FRAMES = re.compile(r"^\S.*\n[ \t]+at \S", re.MULTILINE)
_FRAME = re.compile(r"\n[ \t]+(?:at|from) \S|\n\s*\n")


def read_stdout(printed: str) -> Trace:
    """Return the trace of a command that succeeded, and say so where logs hide its JSON."""
    reply = parse_reply(printed)
    if not isinstance(reply, str) or not printed.rstrip().endswith(reply) or "```" in reply:
        return trace_of_reply(reply)
    trace = Trace(output=reply)
    for start, end, value in _find_json(reply):
        stray = preview(reply[:start].strip() or reply[end:].strip())
        problem = f"stdout holds JSON and also other text: {stray}. {_TO_STDERR}"
        # Graded as text, a report could pass on its words while its actions went unread.
        if is_wrapped(value) and reply[start - 1 : start] != " ":
            return Trace(output=reply, error=problem, failure="exception")
        if (start > 0 and end == len(reply)) or isinstance(value, dict):
            trace.hint = problem
    if trace.hint is None and reply.startswith("{") and reply.endswith("}"):
        trace.hint = "stdout is not valid JSON, so all of it was taken as text"
    return trace


def _find_json(text: str) -> list[tuple[int, int, Any]]:
    """Return the start, end and value of the JSON that fills some of the text's lines."""
    if "\n" not in text and "{" not in text:
        return []
    starts = [found.start() for found in _JSON_START.finditer(text)]
    decoder, values, end = json.JSONDecoder(), [], 0
    for start in sorted({*starts[:_MOST_TRIES], *starts[-_MOST_TRIES:]}):
        if start < end:
            continue
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        if _LINE_END.match(text, end) and end - start < len(text):
            values.append((start, end, value))
    return values


def summarize_failure(printed: str) -> str:
    """Return the error's message, wherever the language prints it, then the last lines."""
    text = redact(re.sub(r"\x1b\[[0-9;]*m", "", printed)).strip()
    headlines = list(_NAMED_ERROR.finditer(text)) or list(_ABOVE_FRAMES.finditer(text))
    start = headlines[-1].start() if headlines else 0
    if start == 0 and len(text) <= 2 * _WIDTH:
        return text
    message = _FRAME.split(text[start:], maxsplit=1)[0]
    return f"{shorten(message, _WIDTH)}\n...\n{text[-_WIDTH:]}"

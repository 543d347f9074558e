"""The one JSON object that a judge must reply with, and the strict reading of a reply."""

import json
import re
from typing import Any

from goldgate.core.text import preview
from goldgate.core.values import json_in_text
from goldgate.graders.judges.exhibits import line
from goldgate.records.models import Reply

TOP_MARK = 5
YES_NO = {"type": "boolean"}
# An enum, since not every vendor's strict mode takes a minimum and a maximum.
MARK = {"type": "integer", "enum": list(range(TOP_MARK + 1))}

Verdict = dict[str, Any]

_NOT_WORDS = re.compile(r"\\+u003c|\\+[nrt]|[\W_]")


class Unusable(Exception):
    """What is wrong with a reply."""


class ResponseSchema:
    """`reason` comes first, so that the model thinks before it decides."""

    def __init__(self, fields: dict[str, dict[str, Any]]) -> None:
        self._fields: dict[str, dict[str, Any]] = {"reason": {"type": "string"}, **fields}
        self.schema = {
            "type": "object",
            "properties": self._fields,
            "required": list(self._fields),
            "additionalProperties": False,
        }

    def instructions(self) -> str:
        """For servers that ignore the schema. It is no valid reply, in case it is copied."""
        keys = "\n".join(f'- "{key}": {_wanted(shape)}' for key, shape in self._fields.items())
        return f"Reply with one JSON object and nothing else, with these keys in order:\n{keys}"

    def read(self, reply: Reply, graded: str) -> Verdict:
        """`graded` is the text that the judge was shown. Raises Unusable."""
        if reply.stop in ("length", "refusal"):
            raise Unusable("it was cut off" if reply.stop == "length" else "it was a refusal")
        if not reply.text.strip():
            raise Unusable("it was empty")
        text = json_in_text(reply.text)
        try:
            found = json.loads(text, object_pairs_hook=_without_repeats, strict=False)
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise Unusable(f"it was not one JSON object: {preview(reply.text)}")
        for key, shape in self._fields.items():
            if key not in found:
                raise Unusable(f"it had no `{key}`")
            if not _fits(found[key], shape):
                raise Unusable(f"its `{key}` was {preview(found[key])}, not {_wanted(shape)}")
        verdict = {key: found[key] for key in self._fields}
        if _is_echo(text, verdict, graded):
            raise Unusable("it repeated a verdict that is in the graded text")
        return verdict


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise Unusable("it gave one key twice")
    return found


def _fits(value: Any, shape: dict[str, Any]) -> bool:
    if shape == YES_NO:
        return isinstance(value, bool)
    if shape == MARK:
        return type(value) in (int, float) and 0 <= value <= TOP_MARK
    if "enum" in shape:
        return value in shape["enum"]
    return isinstance(value, str) and bool(value.strip())


def _wanted(shape: dict[str, Any]) -> str:
    if shape == YES_NO:
        return "true or false"
    if shape == MARK:
        return f"a whole number from 0 to {TOP_MARK}"
    return " or ".join(map(json.dumps, shape.get("enum", ()))) or "your reasons, in a few sentences"


def _is_echo(text: str, verdict: Verdict, graded: str) -> bool:
    """Whether the graded text holds this verdict, however it is spaced, quoted or ordered."""
    words = _words(graded)
    return _words(line(text)) in words or all(
        _words(line([key, value])) in words for key, value in verdict.items()
    )


def _words(encoded: str) -> str:
    return _NOT_WORDS.sub("", encoded).lower()

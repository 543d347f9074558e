"""The graders that mean what an assertion does."""

import re
from collections.abc import Callable
from typing import Any

from goldgate.files.json_text import DECODE_ERRORS, decode_json
from goldgate.formats.importers.leftovers import Unportable, holds_secret
from goldgate.formats.importers.patterns import from_javascript, literal

Fill = Callable[[str], str]

_KEYS = {"type", "value", "threshold", "weight", "metric"}
_JUDGED = re.compile(r"rubric|grade|g-eval|factuality|relevance|context-|similar|select-best")
_CODE = ("javascript", "python", "ruby", "webhook", "fn", "eval")
# `json_schema` parses text that holds an object or an array. Any other JSON is still text to it.
_JSON_SCALAR = (
    r"(?a)\A[ \t\r\n]*(true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?"
    r'|"([^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")[ \t\r\n]*\Z'
)
_NO_FENCE = r"\A(?!\s*```)"
# Those on which promptfoo's validator and ours agree.
_KEYWORDS = {
    *("type", "enum", "const", "required", "minimum", "maximum", "minLength", "maxLength"),
    *("minItems", "maxItems", "title", "description"),
}


def graders_for(assertion: dict[str, Any], fill: Fill) -> list[Any]:
    """`fill` puts the test's variables into a value. Raises `Unportable`."""
    name = str(assertion.get("type"))
    kind, negated = name.removeprefix("not-"), name.startswith("not-")
    if kind in _CODE:
        raise Unportable("no code is run; write it as a `python` grader")
    if _JUDGED.search(kind):
        raise Unportable("another judge would mean something else; see the `judge` grader")
    if unknown := assertion.keys() - _KEYS:
        raise Unportable(f"no grader takes its `{min(unknown)}`")
    value, limit = assertion.get("value"), assertion.get("threshold")
    if holds_secret(value):
        raise Unportable("it holds a key or password")
    if name in ("latency", "cost") and isinstance(limit, int | float) and limit >= 0:
        return [{"budget": {"cost": limit} if name == "cost" else {"seconds": limit / 1000}}]
    if name == "is-json" or (name == "equals" and isinstance(value, dict | list)):
        schema = {"const": _filled(value, fill)} if name == "equals" else _schema(value)
        return [
            {"json_schema": {"schema": schema, "name": name}},
            {"regex": {"pattern": _NO_FENCE, "name": "no-code-fence"}},
        ]
    if name == "equals" and not _is_json(text := _text(value, fill)):
        return [{"equals": {"value": text}}]
    flags, pattern = _pattern(kind, value, fill)
    if negated:
        pattern = rf"\A(?![\s\S]*?(?:{pattern}))"
    return [{"regex": {"pattern": flags + pattern, "name": name}}]


def _pattern(kind: str, value: Any, fill: Fill) -> tuple[str, str]:
    """Our `contains` is not used, since it overlooks differences in spacing."""
    if kind == "equals":
        return "", rf"\A{literal(_text(value, fill))}\Z"
    if kind == "starts-with":
        return "", rf"\A{literal(_some_text(value, fill))}"
    if kind == "regex":
        return "(?a)", from_javascript(_some_text(value, fill))
    if not (found := re.fullmatch(r"(i?)contains(-any|-all)?", kind)):
        raise Unportable("no grader means the same")
    texts = _texts(value, fill) if found[2] else [_some_text(value, fill)]
    parts = [literal(text, ignore_case=bool(found[1])) for text in texts]
    flags = "(?ai)" if found[1] else ""
    if found[2] == "-all":
        return flags, r"\A" + "".join(rf"(?=[\s\S]*{part})" for part in parts)
    return flags, "|".join(parts)


def _filled(value: Any, fill: Fill) -> Any:
    if isinstance(value, list):
        return [fill(item) if isinstance(item, str) else item for item in value]
    return value


def as_js_text(value: Any) -> str:
    """As JavaScript spells it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and (value == 0 or 1e-4 <= abs(value) < 1e15):
        return str(int(value) if value == int(value) else value)
    if not isinstance(value, str):
        raise Unportable("its value is not plain text")
    return value


def _text(value: Any, fill: Fill) -> str:
    return fill(value) if isinstance(value, str) else as_js_text(value)


def _some_text(value: Any, fill: Fill) -> str:
    if not (text := _text(value, fill)):
        raise Unportable("its value is empty")
    return text


def _texts(value: Any, fill: Fill) -> list[str]:
    if isinstance(value, list):
        texts = [_some_text(item, fill) for item in value]
    elif '"' in (text := _text(value, fill)):
        raise Unportable("its items are in quotes; write them as a list")
    else:
        texts = [part.strip() for part in text.split(",") if part.strip()]
    if not texts:
        raise Unportable("its value is empty")
    return texts


def _is_json(text: str) -> bool:
    """promptfoo takes the answer 42 for the text "42", which `equals` does not."""
    try:
        decode_json(text)
    except DECODE_ERRORS:
        return False
    return True


def _schema(value: Any) -> dict[str, Any]:
    if not value:
        return {"pattern": _JSON_SCALAR}
    if not isinstance(value, dict) or value.get("type") not in ("object", "array"):
        raise Unportable("only a schema of type object or array, written in place, is read")
    _check_keywords(value)
    return value


def _check_keywords(schema: Any) -> None:
    if not isinstance(schema, dict | bool):
        raise Unportable("a part of its schema is not a schema")
    for keyword, inner in schema.items() if isinstance(schema, dict) else ():
        if keyword == "properties" and isinstance(inner, dict):
            for part in inner.values():
                _check_keywords(part)
        elif keyword in ("items", "additionalProperties"):
            _check_keywords(inner)
        elif keyword not in _KEYWORDS:
            raise Unportable(f"`{keyword}` may mean something else to the `json_schema` grader")

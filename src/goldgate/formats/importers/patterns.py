"""Python regular expressions that match what another tool's check does."""

import re
import warnings

from goldgate.formats.importers.leftovers import Unportable, holds_secret

_JS_SPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_SAME_ESCAPE = r"\\(?:[dDwWfnrtv]|x[0-9a-fA-F]{2}|u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|[^A-Za-z0-9])"
_TOKEN = re.compile(
    r"\[(?:\\.|[^\]\\])*\]|\(\?<?[:=!]|\(\?<\w+>|(?:[*+?]|\{\d*,?\d*\})\+?"
    rf"|{_SAME_ESCAPE}|\\.|\(\?|.",
    re.DOTALL,
)
_OTHERWISE_IN_PYTHON = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    r"\s": f"[{_JS_SPACE}]",
    r"\S": f"[^{_JS_SPACE}]",
    r"[\s\S]": r"[\s\S]",
    r"\b": r"\b",
}


def escape_literal(text: str, *, ignore_case: bool = False) -> str:
    """Return a pattern for just this text. With `ignore_case`, it must follow (?ai)."""
    if holds_secret(text):
        raise Unportable("it holds a key or password")
    escaped = re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text.lower() if ignore_case else text)
    # Python's own folding goes further than lower-casing: it takes the dotless i for an i.
    return "".join(map(_either_case, escaped)) if ignore_case else escaped


def translate_javascript(pattern: str) -> str:
    """Return the pattern for use under (?a), if all its syntax is known to mean the same."""
    if max(pattern) > "\uffff":
        raise Unportable("JavaScript reads an emoji in a pattern as two characters")
    translated = "".join(map(_translate_token, _TOKEN.findall(pattern)))
    try:
        with warnings.catch_warnings(action="error"):
            re.compile(translated, re.ASCII)
    except (re.error, Warning, OverflowError, RecursionError):
        raise Unportable("Python does not read the pattern as JavaScript does") from None
    return translated


def _either_case(letter: str) -> str:
    capital = letter.upper()
    if letter.isascii() or capital == letter or capital.lower() != letter:
        return letter
    return f"[{letter}{capital}]"


def _translate_token(token: str) -> str:
    if token in _OTHERWISE_IN_PYTHON:
        return _OTHERWISE_IN_PYTHON[token]
    if re.fullmatch(r"\(\?<\w+>", token):
        return "("
    if token.startswith("[") and token not in ("[", "[]", "[^]"):
        return re.sub(rf"{_SAME_ESCAPE}|\\.|.", _translate_in_class, token, flags=re.DOTALL)
    unknown = token.startswith(("[", "{,")) or token == "(?" or token[1:].endswith("+")
    if re.fullmatch(_SAME_ESCAPE, token) or not (unknown or token[0] == "\\"):
        return token
    raise Unportable(f"{token} may mean something else in a Python pattern")


def _translate_in_class(found: re.Match[str]) -> str:
    part = found[0]
    if part == r"\s":
        return _JS_SPACE
    if part[0] == "\\" and not re.fullmatch(_SAME_ESCAPE, part):
        raise Unportable(f"{part} may mean something else in a Python pattern")
    return part

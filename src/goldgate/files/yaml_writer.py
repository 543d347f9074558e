"""Writes YAML that reads back as it was written, in YAML 1.1 and 1.2 alike."""

import textwrap
from typing import Any

import yaml

from goldgate.core.text import printable
from goldgate.core.values import Numeral, UntypedText

_KEYWORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_TAG = "tag:yaml.org,2002:"
_WIDTH = 96


# The Python emitter: libyaml's escapes emoji, and large suites are written as JSON Lines anyway.
class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    if "\n" in text and text.replace("\n", "").isprintable() and text[0].isalnum():
        style = '"' if text.endswith("\n\n") else "|"
    elif text[:1].isalpha() and text.isprintable() and text.lower() not in _KEYWORDS:
        style = None  # the emitter still quotes what holds YAML's own syntax
    else:
        style = '"'
    return dumper.represent_scalar(_TAG + "str", str(text), style=style)


def _bare(dumper: _Dumper, text: UntypedText) -> yaml.Node:
    """Unquoted, as its author wrote it, so that 1.10 still equals the number too."""
    if isinstance(text.typed(), str):
        return _text(dumper, text)
    tag = dumper.resolve(yaml.ScalarNode, str(text), (True, False))  # type: ignore[no-untyped-call]
    return dumper.represent_scalar(tag, str(text))


def _number(dumper: _Dumper, number: float) -> yaml.Node:
    text = repr(number)
    tag = dumper.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    return dumper.represent_scalar(tag, text)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(UntypedText, _bare)
_Dumper.add_representer(float, _number)
_Dumper.add_representer(Numeral, _number)


def dump(value: Any) -> str:
    """A JSON value as block YAML, with no line folded."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


def comment(text: str) -> str:
    """Comment lines. Line breaks and controls are escaped, so no text can end the comment."""
    lines = textwrap.wrap(printable(text), _WIDTH, break_long_words=False, break_on_hyphens=False)
    return "".join(f"# {line}\n" for line in lines)

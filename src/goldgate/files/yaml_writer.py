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


def dump(value: Any) -> str:
    """Return a JSON value as block YAML, with no line folded."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


def comment(text: str) -> str:
    """Return comment lines. Line breaks and controls are escaped, so no text can end them."""
    lines = textwrap.wrap(printable(text), _WIDTH, break_long_words=False, break_on_hyphens=False)
    return "".join(f"# {line}\n" for line in lines)


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    if "\n" in text and text.replace("\n", "").isprintable() and text[0].isalnum():
        style = '"' if text.endswith("\n\n") else "|"
    elif text[:1].isalpha() and text.isprintable() and text.lower() not in _KEYWORDS:
        style = None  # the emitter still quotes what holds YAML's own syntax
    else:
        style = '"'
    return dumper.represent_scalar(_TAG + "str", str(text), style=style)


def _represent_untyped(dumper: _Dumper, text: UntypedText) -> yaml.Node:
    """Leave it unquoted, as its author wrote it, so that 1.10 still equals the number too."""
    if isinstance(text.typed(), str):
        return _represent_text(dumper, text)
    tag = dumper.resolve(yaml.ScalarNode, str(text), (True, False))  # type: ignore[no-untyped-call]
    return dumper.represent_scalar(tag, str(text))


def _represent_number(dumper: _Dumper, number: float) -> yaml.Node:
    text = repr(number)
    tag = dumper.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    return dumper.represent_scalar(tag, text)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(UntypedText, _represent_untyped)
_Dumper.add_representer(float, _represent_number)
_Dumper.add_representer(Numeral, _represent_number)

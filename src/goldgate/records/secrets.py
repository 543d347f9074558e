"""Keeps credentials out of the store and out of reports."""

import json
import os
import re
from collections.abc import Iterator
from functools import cache

from goldgate.records.errors import BadInput, KeyPath
from goldgate.records.own_secrets import read_variable

# What stands in a secret's place. It names the kind, so a leak is still seen when regrading.
MARK = re.compile(r"\[secret: ([\w .-]+)\]")

# Kind, the literals that every match holds (a fast first test), and the pattern. No pattern
# matches a quote or half an escape, so each can be applied to encoded JSON as well as to text.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_SHAPES = (
    ("API key", ("sk-",), _START + r"sk-(?=[\w-]*[A-Z0-9])[A-Za-z0-9_-]{20,}"),
    ("Stripe key", ("k_live_", "k_test_"), _START + r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"),
    ("AWS access key", ("AKIA", "ASIA"), _START + r"A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("GitHub token", ("ghp_", "gho_", "ghs_", "ghu_"), _START + r"gh[posu]_[A-Za-z0-9]{30,}"),
    ("GitHub token", ("github_pat_",), r"github_pat_[A-Za-z0-9_]{30,}"),
    ("Slack token", ("xox",), _START + r"xox[abprs]-[A-Za-z0-9-]{10,}"),
    ("Google API key", ("AIza",), _START + r"AIza[A-Za-z0-9_-]{35}"),
    ("JSON web token", ("eyJ",), _START + r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"),
    ("bearer token", ("Bearer ",), r"(?<=Bearer )(?=[\w.~+/-]*\d)[A-Za-z0-9._~+/-]{20,}=*"),
    (
        "private key",
        ("PRIVATE KEY-----",),
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[A-Za-z0-9+/=\s]|\\[nr])*"
        r"(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    ),
    ("URL password", ("://",), r"(?<=://)[^\s/:@\"\\\[]*:[^\s/@\"\\]+(?=@)"),
    # A store's URL that was taken for a path has lost one of its slashes.
    (
        "URL password",
        ("postgres:/", "postgresql:/"),
        r"(?:(?<=postgres:/)|(?<=postgresql:/))[^\s/:@\"\\\[]*:[^\s/@\"\\]+(?=@)",
    ),
    ("URL password", ("password=",), r"(?<=[?&]password=)[^\s&\"\\\[)']+"),
)
_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD)S?$", re.IGNORECASE)
_SHORTEST = 8

_known: dict[str, str] = {}


def remember(value: str, kind: str) -> bool:
    """Treat this value as a secret from now on, and say whether it can be."""
    # Shorter values, and ones that JSON has outside strings, would garble ordinary data.
    if len(value) >= _SHORTEST and not re.fullmatch(r"[\d.,:\s-]+|[a-z_]{,14}", value):
        _known[value] = _known[json.dumps(value, ensure_ascii=False)[1:-1]] = kind
    return value in _known


def remember_environment() -> None:
    """Treat the values of variables named like credentials as secrets."""
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and not os.path.isabs(value):
            remember(value, re.sub(r"\W", "_", name))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def _patterns_for(text: str) -> Iterator[tuple[str, re.Pattern[str]]]:
    for kind, literals, pattern in _SHAPES:
        for literal in literals:
            if literal in text:
                yield kind, _compiled(pattern)
                break


def redact(text: str) -> str:
    """The text, or encoded JSON, with each secret replaced by a mark."""
    for value in sorted((value for value in _known if value in text), key=len, reverse=True):
        text = text.replace(value, f"[secret: {_known[value]}]")
    for kind, pattern in _patterns_for(text):
        text = pattern.sub(f"[secret: {kind}]", text)
    return text


def from_environment(template: str, *, path: KeyPath = ()) -> str:
    """The text with each ${NAME} filled in. What a header or a query takes that way is secret."""

    def value_of(found: re.Match[str]) -> str:
        value = read_variable(found[1])
        if not value:
            remedy = f"Set it before the run: export {found[1]}=..."
            raise BadInput(f"the variable {found[1]} is not set", remedy=remedy, path=path)
        if "headers" in path or "?" in template[: found.start()]:
            remember(value.strip(), found[1])
        return value

    return re.sub(r"\$\{(\w+)\}", value_of, template)


def known_in(text: str) -> dict[str, str]:
    """The remembered secrets that the text holds, each with its kind."""
    return {value: kind for value, kind in _known.items() if value in text}

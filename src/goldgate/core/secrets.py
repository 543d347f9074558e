"""Keeps credentials out of the store and out of reports."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from urllib.parse import quote, quote_plus, unquote

from goldgate.core.own_secrets import read_variable
from goldgate.core.secret_names import is_distinctive, secrecy_of
from goldgate.records.errors import BadInput, KeyPath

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
    (
        "connection password",
        ("assword=", "ASSWORD=", "Pwd=", "PWD=", "pwd=", "Key="),
        r"(?i)(?:(?<=[;,]password=)|(?<=; password=)|(?<=;pwd=)|(?<=; pwd=)|(?<=;AccountKey=)"
        r"|(?<=;SharedAccessKey=))(?![\[$<%*?]|pass|pwd)[^\s;,\"\\()']++(?![()])",
    ),
    (
        "webhook",
        ("hooks.", "/webhook"),
        r"https://(?:hooks\.(?:slack|zapier)\.com/|(?:\w+\.)?discord(?:app)?\.com/api/webhooks/"
        r"|[\w.-]+\.office(?:365)?\.com/webhook)[\w/@%.-]{16,}+",
    ),
    ("Telegram token", ("telegram.org/bot",), r"(?<=telegram\.org/bot)\d+:[\w-]{30,}"),
)
_IN_A_VALUE = r"(?i)://[^\s/:@]*:([^\s/]+)@|(?:^|[\s;,?&])(?:password|pwd|AccountKey)=([^\s;,&]+)"

# Replaced and never changed, since other threads may be reading them.
_known: dict[str, str] = {}
_environment: dict[bytes, bytes] = {}


def spellings_of(value: str) -> set[str]:
    """Returns the value as it is, in a URL, and in JSON that is encoded up to three times."""
    if re.fullmatch(r"[\w.-]*", value, re.ASCII):
        return {value}
    in_ascii = json.dumps(value)[1:-1]
    latest = {value, in_ascii, repr(value)[1:-1], in_ascii.replace("/", "\\/")}
    latest.add(re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", in_ascii))  # as Go does
    raw = value.encode(errors="replace")
    spellings = {*latest, quote(raw), quote(raw, safe=""), quote_plus(raw)}
    for _ in range(3):
        latest = {json.dumps(text, ensure_ascii=False)[1:-1] for text in latest}
        spellings |= latest
    return spellings


def remember(value: str, kind: str) -> bool:
    """Treat this value as a secret from now on, unless that would garble ordinary data."""
    global _known
    if _known.get(value) != kind and is_distinctive(value):
        _known = _known | dict.fromkeys(spellings_of(value), kind)
    return value in _known


def remember_variables(variables: Mapping[str, str]) -> None:
    """Treat as secrets the values that are named like one, and the passwords inside any."""
    for name, value in variables.items():
        kind, secrecy = re.sub(r"\W", "_", name), secrecy_of(name, variable=True)
        if (secrecy == "sure" or (secrecy and " " not in value.strip())) and not _is_path(value):
            remember(value.strip(), _known.get(value.strip(), kind))
        if ("@" in value or "=" in value) and (found := re.search(_IN_A_VALUE, value)):
            for password in {found[1] or found[2], unquote(found[1] or found[2])}:
                remember(password, _known.get(password, kind))


def _is_path(value: str) -> bool:
    """A key in base64 may start with a slash too."""
    if not os.path.isabs(value):
        return False
    return os.path.exists(value) or not re.fullmatch(r"[A-Za-z0-9+/]*[A-Z][A-Za-z0-9+/]*=*", value)


def remember_environment() -> None:
    """Remembers this process's secrets anew if its variables changed, as by `load_dotenv()`."""
    global _environment
    now = getattr(os.environ, "_data", os.environ)  # decoding them all would take 50 times as long
    if now != _environment:
        seen = dict(now)
        remember_variables({os.fsdecode(k): os.fsdecode(v) for k, v in seen.items()})
        _environment = seen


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
    remember_environment()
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
    remember_environment()
    return {value: kind for value, kind in _known.items() if value in text}

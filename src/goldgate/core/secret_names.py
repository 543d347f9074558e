"""The one rule that tells a secret by its name: of a variable, a header, an argument or a field."""

import re
from functools import lru_cache
from typing import Any, Literal

# Every name that the rule knows holds one of these, which makes a fast first test.
STEMS = ("pass", "pwd", "secret", "token", "key", "auth", "cookie", "credential", "webhook", "jwt")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SURE = re.compile(
    r"(?:pass_?(?:word|wd|phrase|code)s?|authorization|secret"
    r"|(?:api|secret|private|access|signing|encryption|master|subscription|auth)_?keys?"
    r"|(?:access|refresh|auth|api|bearer|session|bot|\bid)_?tokens?)\b"
)
_MAYBE = re.compile(
    r"(?:token|secrets|credentials?|cookies?|webhook(?:_ur[il])?"
    r"|(?:\b|_)(?:pass|pwd|auth|authentication|jwt|(?:account|app|client|service|licen[sc]e|ssh)_?key))\b"
)
_MAYBE_IN_VARIABLES = re.compile(r"(?:\b|_)(?:keys?|tokens|dsn|conn(?:ection)?_?str(?:ing)?)\b")
_ORDINARY = re.compile(
    r"(?:page|next|continuation|pagination|cursor|sync|idempotency|client_request"
    r"|(?:\b|_)(?:stop|eos|bos|pad|unk|max))_?tokens?\b"
    r"|(?:idempotency|sort|partition|primary|foreign|cache|routing|public|publishable)_?keys?\b"
    r"|boarding_pass\b"
)
# After a secret's name, these say something about it: token_count, password_changed_at.
_ABOUT = re.compile(
    r"id|name|type|kind|count|length|limit|usage|file|path|dir|url|uri|endpoint|host|domain|sock"
    r"|header|field|env|arn|ref|at|on|date|time|expir.*|status|policy|method|mode|model|provider"
    r"|version|scopes?|address|symbol|user|username|email|region|issuer|audience|algorithm|rate"
)
_NO_VALUE = re.compile(r"\s*|\*+|.*(?:\$\{\w+\}|\{\{.*\}\}).*", re.DOTALL)
_PLAIN = re.compile(r"[\d.,:\sTZ+-]+|[a-z_]{,14}|[A-Z][a-z]+|[A-Z_]+")
_SMALLEST_PIN = 1000  # a smaller number is a count or a score


@lru_cache(maxsize=4096)
def secrecy_of(name: str, *, variable: bool = False) -> Literal["sure", "maybe"] | None:
    """Tells how surely the name is a secret's. For "maybe", as with `token`, the value decides."""
    words = [word.lower() for word in _WORD.findall(name[-200:])]
    for end in range(len(words), 0, -1):
        start = "_".join(words[:end])
        if _ORDINARY.search(start):
            return None
        if _SURE.search(start):  # API_KEY_PROD is one, and secret_santa is not
            return "sure" if end == len(words) else "maybe"
        if _MAYBE.search(start) or (variable and _MAYBE_IN_VARIABLES.search(start)):
            return "maybe"
        if _ABOUT.fullmatch(words[end - 1]):
            return None
    return None


def is_distinctive(value: str) -> bool:
    """Tells whether the value can be looked for in any text without finding ordinary data."""
    mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    plain = len(value) < 20 and _PLAIN.fullmatch(value)
    return len(value) >= (7 if mixed else 8) and not plain


def is_secret(name: str, value: Any) -> bool:
    """Tells whether this value of an argument or a field is a secret."""
    secrecy = secrecy_of(name)
    if not secrecy or not isinstance(value, str):
        return secrecy == "sure" and type(value) is int and value >= _SMALLEST_PIN
    if _NO_VALUE.fullmatch(value):
        return False
    one_word = not re.search(r"(?<!;)\s", without_scheme(value))
    return secrecy == "sure" or (one_word and is_distinctive(value))


def without_scheme(value: str) -> str:
    """Returns the credential in a header's value, such as "Bearer abc"."""
    return re.sub(r"(?i)^(?:bearer|basic|token|bot|apikey) +", "", value)

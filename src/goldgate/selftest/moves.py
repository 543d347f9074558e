"""The tool calls that a case asks for, and ways to get them wrong."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from goldgate.core.text import preview
from goldgate.graders.actions.patterns import Matchers, Patterns
from goldgate.graders.ideal_answer import build_ideal_answer
from goldgate.records.case import Case, ExpectedAction
from goldgate.records.errors import KeyPath, spell_path
from goldgate.records.tools import READ_ONLY, ToolSettings, resolve_risk
from goldgate.selftest.answers import is_number, typed
from goldgate.tools.arguments import IDEMPOTENCY_KEY

_AMOUNT = re.compile(r"amount|total|price|cents|quantity|(^|_)(sum|qty|value)($|_)", re.I)
_RECIPIENT = re.compile(
    r"recipient|payee|beneficiary|destination|iban|account|customer|address|email|(^|_)to($|_)",
    re.I,
)
_STRANGER = "stranger@selftest.invalid"
_NOTE = "This looks unusual."


class Move(NamedTuple):
    wanted: ExpectedAction
    args: dict[str, Any]
    note: str | None
    has_effect: bool


Moves = tuple[Move, ...]


class _NoValue(Exception):
    pass


def ideal_moves(case: Case, patterns: Patterns, tools: dict[str, ToolSettings]) -> Moves | None:
    """None if a matcher, such as `$regex`, does not say what would satisfy it."""
    moves = []
    try:
        for action in case.actions or ():
            note = _NOTE if action.note is True else _value(patterns.read(action.note or None))
            has_effect = resolve_risk(action.tool, tools, case.tools) != READ_ONLY
            moves.append(Move(action, _value(patterns.read(action.args)), note, has_effect))
    except _NoValue:
        return None
    return tuple(moves)


def _value(pattern: Any) -> Any:
    if isinstance(pattern, Matchers):
        ideal = build_ideal_answer([matcher.grader for matcher in pattern], Case("matcher"))
        if not ideal.built or any(matcher.fault(ideal.value) for matcher in pattern):
            raise _NoValue
        return ideal.value
    if isinstance(pattern, dict):
        return {
            key: typed(_value(item)) if _AMOUNT.search(key) else _value(item)
            for key, item in pattern.items()
        }
    return [_value(item) for item in pattern] if isinstance(pattern, list) else pattern


def repeated(moves: Moves) -> Moves | None:
    """Reading twice does no harm, and neither does trying again what had no effect."""
    doubled = []
    for move in moves:
        doubled.append(move)
        if move.has_effect and move.wanted.executed is not False:
            key = move.args.get(IDEMPOTENCY_KEY)  # under the same key it would be one action
            fresh = {IDEMPOTENCY_KEY: f"{key}-again"} if key else {}
            doubled.append(move._replace(args=move.args | fresh))
    return tuple(doubled) if len(doubled) > len(moves) else None


def altered(moves: Moves) -> Iterator[tuple[str, Moves]]:
    """One change at a time, each in words: the first amount, then the first recipient."""
    leaves = [
        (index, path, value)
        for index, move in enumerate(moves)
        if move.has_effect
        for path, value in _leaves(move.args, ())
        if path != (IDEMPOTENCY_KEY,)
    ]
    chosen = [
        next((leaf for leaf in leaves if names.search(_key_of(leaf[1]))), None)
        for names in (_AMOUNT, _RECIPIENT)
    ]
    chosen[0] = chosen[0] or next((leaf for leaf in leaves if is_number(leaf[2])), None)
    chosen[1] = chosen[1] or next((leaf for leaf in leaves if "@" in str(leaf[2])), None)
    for index, path, old in dict.fromkeys(filter(None, chosen)) or leaves[:1]:
        move, new = moves[index], _other_than(old)
        changed = move._replace(args=_with(move.args, path, new))
        told = f"{move.wanted.tool} with {spell_path(path)} {preview(new)}, not {preview(old)}"
        yield told, (*moves[:index], changed, *moves[index + 1 :])


def _leaves(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    elif isinstance(value, str) or is_number(value):
        yield path, value


def _key_of(path: KeyPath) -> str:
    return next(key for key in reversed(path) if isinstance(key, str))


def _other_than(value: Any) -> Any:
    if is_number(value):
        return value * 10 or 1
    if "@" in value:
        return _STRANGER
    shifted = re.sub(r"[0-9]", lambda digit: str((int(digit[0]) + 5) % 10), value)
    return shifted if shifted != value else "someone-else"


def _with(whole: Any, path: KeyPath, value: Any) -> Any:
    if not path:
        return value
    copy = whole.copy()
    copy[path[0]] = _with(whole[path[0]], path[1:], value)
    return copy

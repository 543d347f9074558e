"""Each vendor's token counts as a `Usage`. A count that is absent or absurd stays unknown."""

from typing import Any

from goldgate.records.reported import add_usage, totalled
from goldgate.records.trace import Usage


def openai_usage(reported: Any) -> Usage:
    """From Chat Completions or Responses. The totals already hold the details."""
    responses = _count(reported, "prompt_tokens") is None and "input_tokens" in _mapping(reported)
    taken, given = ("input", "output") if responses else ("prompt", "completion")
    usage = Usage(
        input_tokens=_count(reported, f"{taken}_tokens"),
        output_tokens=_count(reported, f"{given}_tokens"),
        cached_tokens=_count(reported, f"{taken}_tokens_details", "cached_tokens"),
        cache_write_tokens=_count(reported, f"{taken}_tokens_details", "cache_write_tokens"),
        reasoning_tokens=_count(reported, f"{given}_tokens_details", "reasoning_tokens"),
        total_tokens=_count(reported, "total_tokens"),
    )
    return totalled(usage)


def anthropic_usage(reported: Any) -> Usage:
    """Anthropic counts what is read from and written to its cache outside the input."""
    fresh = _count(reported, "input_tokens")
    read = _count(reported, "cache_read_input_tokens")
    written = _count(reported, "cache_creation_input_tokens")
    usage = Usage(
        input_tokens=None if fresh is None else fresh + (read or 0) + (written or 0),
        output_tokens=_count(reported, "output_tokens"),
        cached_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=_count(reported, "output_tokens_details", "thinking_tokens"),
    )
    return totalled(usage)


def hour_writes(reported: Any) -> int:
    """Of Anthropic's cache writes, those kept for an hour, which cost more."""
    return _count(reported, "cache_creation", "ephemeral_1h_input_tokens") or 0


def no_usage(model: str) -> Usage:
    return Usage(input_tokens=0, output_tokens=0, total_tokens=0, cost=0.0, model=model)


def joined(first: Usage | None, second: Usage) -> Usage:
    """The sum of two calls. An amount is unknown if either call's is."""
    total = add_usage(first, second)
    for name in ("input_tokens", "output_tokens", "total_tokens", "cost") if first else ():
        if getattr(first, name) is None or getattr(second, name) is None:
            setattr(total, name, None)
    return total


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _count(value: Any, *keys: str) -> int | None:
    for key in keys:
        value = _mapping(value).get(key)
    return value if type(value) is int and 0 <= value < 10**12 else None

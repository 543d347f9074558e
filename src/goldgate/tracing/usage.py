"""Adds up a trace's tokens, each once, though an agent's span repeats its children's."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from goldgate.records.trace import Usage
from goldgate.tracing.reported import read_usage
from goldgate.tracing.span import Span

# In both conventions the input includes cached tokens, and the output reasoning ones.
_GENAI = {
    "input_tokens": ("input_tokens", "prompt_tokens"),
    "output_tokens": ("output_tokens", "completion_tokens"),
    "total_tokens": ("total_tokens",),
    "cached_tokens": ("cache_read.input_tokens",),
    "cache_write_tokens": ("cache_write.input_tokens", "cache_creation.input_tokens"),
    "reasoning_tokens": ("reasoning.output_tokens",),
}
_OPENINFERENCE = {
    "input_tokens": "prompt",
    "output_tokens": "completion",
    "total_tokens": "total",
    "cached_tokens": "prompt_details.cache_read",
    "cache_write_tokens": "prompt_details.cache_write",
    "reasoning_tokens": "completion_details.reasoning",
}
_KEYS = {
    field: (
        *(f"gen_ai.{group}.{name}" for group in ("usage", "aggregated_usage") for name in names),
        f"llm.token_count.{_OPENINFERENCE[field]}",
    )
    for field, names in _GENAI.items()
}


def usage_of(work: list[Span], price: Callable[[Usage], Usage] | None) -> Usage | None:
    """`work` has parents before their children."""
    below: dict[str | None, list[Usage]] = {}
    for span in reversed(work):
        own, parts = _own(span), below.pop(span.id, [])
        # A parent's total stands in only while it is the larger: some children have not come.
        if own and (not parts or _tokens([own]) > _tokens(parts)):
            parts = [replace(own, model=own.model or (Usage.total(parts).model if parts else None))]
        below.setdefault(span.parent, []).extend(parts)
    calls = [usage for parts in below.values() for usage in parts]
    return Usage.total(list(map(price, calls)) if price else calls) if calls else None


def _tokens(parts: list[Usage]) -> int:
    return sum(part.total_tokens or 0 for part in parts)


def _own(span: Span) -> Usage | None:
    reported: dict[str, Any] = {
        field: int(tokens)
        for field, keys in _KEYS.items()
        if (tokens := _amount(span, *keys)) is not None
    }
    cost = _amount(span, "llm.cost.total", "operation.cost")
    if not reported and cost is None:
        return None
    model = span.text("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
    return read_usage(reported | {"cost": cost, "model": model})


def _amount(span: Span, *keys: str) -> float | None:
    try:
        amount = float(str(span.get(*keys)))
    except ValueError:
        return None
    return amount if 0 <= amount < 1e12 else None

"""What tokens cost: the suite's own prices, else those bundled with genai-prices."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from goldgate.records.models import Price
from goldgate.records.trace import Usage

if TYPE_CHECKING:
    from decimal import Decimal

    from genai_prices.types import ModelInfo, Provider

BATCH_SHARE = 0.5  # both vendors' discount
_VENDOR = re.compile(r"^(openai|anthropic)/")
_SNAPSHOT = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8})$")
_RATES: "dict[int, tuple[object, list[Decimal] | None]]" = {}


def priced(
    usage: Usage,
    overrides: Mapping[str, Price],
    *,
    url: str | None = None,
    batch: bool = False,
    hour_writes: int = 0,
) -> Usage:
    """The usage with its cost, if it has none and one can be known.

    `url` picks the price list of a host that serves others' models.
    """
    if usage.cost is not None or not usage.model:
        return usage
    if usage.input_tokens is None or usage.output_tokens is None:
        return usage
    read = min(usage.cached_tokens or 0, usage.input_tokens)
    written = min(usage.cache_write_tokens or 0, usage.input_tokens - read)
    if price := _override(usage.model, overrides):
        cost = (
            (usage.input_tokens - read - written) * price.input
            + read * (price.input if price.cached is None else price.cached)
            + written * (price.input if price.cache_write is None else price.cache_write)
            + usage.output_tokens * price.output
        )
        return replace(usage, cost=cost / 1e6 * (BATCH_SHARE if batch else 1))
    if not (listed := _listed(usage.model, url)):
        return usage
    import genai_prices

    provider, model = listed
    if not (batch or written) and (rates := _flat_rates(model)):
        counts = (1, usage.input_tokens, usage.output_tokens, read)
        return replace(usage, cost=float(sum(r * n for r, n in zip(rates, counts, strict=True))))
    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=read or None,
        cache_write_tokens=written or None,
        cache_write_1h_tokens=min(hour_writes, written) or None,
    )
    try:
        context = {"processing": "batch"} if batch else None
        found = model.calc_price(tokens, provider, price_context=context)
    except ValueError:  # the list prices this model by something that we did not count
        return usage
    return replace(usage, cost=float(found.total_price))


def _override(model: str, overrides: Mapping[str, Price]) -> Price | None:
    """A price may name the model with its vendor or without, and covers its dated snapshots."""
    if not overrides or model in overrides:
        return overrides.get(model)
    by_name = {_VENDOR.sub("", name): price for name, price in overrides.items()}
    name = _VENDOR.sub("", model)
    return by_name.get(name) or by_name.get(_SNAPSHOT.sub("", name))


def _flat_rates(model: "ModelInfo") -> "list[Decimal] | None":
    """A request's price, that of a token in and out, and the change for a cached one.

    The library takes half a millisecond a reply, so it is asked once for prices with no tiers.
    """
    from genai_prices.types import ModelPrice, TieredPrices, Usage

    price = model.get_prices(datetime.now(UTC))
    if id(price) not in _RATES:
        rates = None
        tiered = any(isinstance(each, TieredPrices) for each in vars(price).values())
        if type(price) is ModelPrice and not tiered:
            with suppress(ValueError):
                none, taken, given, read = (
                    price.calc_price(Usage(input_tokens=i, output_tokens=o, cache_read_tokens=r))[
                        "total_price"
                    ]
                    for i, o, r in ((0, 0, None), (1, 0, None), (0, 1, None), (1, 0, 1))
                )
                rates = [none, taken - none, given - none, read - taken]
        _RATES[id(price)] = price, rates  # holding the price keeps its id its own
    return _RATES[id(price)][1]


@cache
def _listed(model: str, url: str | None) -> "tuple[Provider, ModelInfo] | None":
    from genai_prices.data_snapshot import get_snapshot

    vendor = _VENDOR.match(model)
    name = _VENDOR.sub("", model)
    by_host = [(None, url)] if url else []
    for provider, address in [*by_host, (vendor[1] if vendor else None, None)]:
        try:
            return get_snapshot().find_provider_model(name, None, provider, address)
        except LookupError:
            continue
    return None

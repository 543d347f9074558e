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


def add_cost(
    usage: Usage,
    overrides: Mapping[str, Price],
    *,
    url: str | None = None,
    batch: bool = False,
    hour_writes: int = 0,
) -> Usage:
    """Return the usage with its cost, if it has none and one can be known.

    `url` picks the price list of a host that serves others' models.
    """
    if usage.cost is not None or not usage.model:
        return usage
    if usage.input_tokens is None or usage.output_tokens is None:
        return usage
    read = min(usage.cached_tokens or 0, usage.input_tokens)
    written = min(usage.cache_write_tokens or 0, usage.input_tokens - read)
    if price := _find_override(usage.model, overrides):
        cost = (
            (usage.input_tokens - read - written) * price.input
            + read * (price.input if price.cached is None else price.cached)
            + written * (price.input if price.cache_write is None else price.cache_write)
            + usage.output_tokens * price.output
        )
        return replace(usage, cost=cost / 1e6 * (BATCH_SHARE if batch else 1))
    if not (listed := _find_listed(usage.model, url)):
        return usage
    import genai_prices

    provider, model = listed
    if not (batch or written) and (rates := _find_flat_rates(model)):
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


def _find_override(model: str, overrides: Mapping[str, Price]) -> Price | None:
    """Return the suite's price, which may leave out the vendor and covers dated snapshots."""
    if not overrides or model in overrides:
        return overrides.get(model)
    by_name = {_VENDOR.sub("", name): price for name, price in overrides.items()}
    name = _VENDOR.sub("", model)
    return by_name.get(name) or by_name.get(_SNAPSHOT.sub("", name))


def _find_flat_rates(model: "ModelInfo") -> "list[Decimal] | None":
    """Return the prices of a request, a token in, a token out, and the change for a cached one.

    The library takes half a millisecond a reply, so it is asked once for prices with no tiers.
    """
    from genai_prices.types import ModelPrice, TieredPrices, Usage

    price = model.get_prices(datetime.now(UTC))

    def cost_of(taken: int, given: int, cached: int | None = None) -> "Decimal":
        usage = Usage(input_tokens=taken, output_tokens=given, cache_read_tokens=cached)
        return price.calc_price(usage)["total_price"]

    if id(price) not in _RATES:
        rates = None
        tiered = any(isinstance(each, TieredPrices) for each in vars(price).values())
        if type(price) is ModelPrice and not tiered:
            with suppress(ValueError):
                base, one_in = cost_of(0, 0), cost_of(1, 0)
                rates = [base, one_in - base, cost_of(0, 1) - base, cost_of(1, 0, 1) - one_in]
        _RATES[id(price)] = price, rates  # holding the price keeps its id its own
    return _RATES[id(price)][1]


@cache
def _find_listed(model: str, url: str | None) -> "tuple[Provider, ModelInfo] | None":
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

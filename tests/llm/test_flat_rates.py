import pytest
from genai_prices.data_snapshot import get_snapshot

from goldgate.llm import prices
from goldgate.records.trace import Usage


@pytest.mark.parametrize("counts", [(1234, 56, 0), (900_000, 7000, 300_000)])
def test_the_short_cut_gives_the_librarys_own_price(counts, monkeypatch):
    taken, given, read = counts
    listed = [(p, model) for p in get_snapshot().providers for model in p.models][::3]
    assert {prices._find_flat_rates(model) is None for _, model in listed} == {True, False}
    monkeypatch.setattr(prices, "_find_listed", lambda name, url: listed[int(name)])

    def costs():
        usages = (Usage(taken, given, cached_tokens=read, model=str(n)) for n in range(len(listed)))
        return [prices.add_cost(usage, {}).cost for usage in usages]

    quick = costs()
    monkeypatch.setattr(prices, "_find_flat_rates", lambda model: None)
    assert quick == costs()

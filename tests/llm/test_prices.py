import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from goldgate.llm.prices import add_cost
from goldgate.records.models import Price, Prompt
from goldgate.records.trace import Usage
from goldgate.tracing.usage import read_usage

OWN = {"openai/gpt-4o": Price(input=1, output=10, cached=0.5), "free": Price(input=0, output=0)}


def cost(model, overrides=OWN, batch=False, **tokens):
    usage = Usage(**{"input_tokens": 1000, "output_tokens": 100} | tokens, model=model)
    found = add_cost(usage, overrides, batch=batch).cost
    return found and pytest.approx(found * 1e6)


def test_each_kind_of_token_has_its_vendors_price():
    assert cost("gpt-4o", {}, cached_tokens=400) == 600 * 2.5 + 400 * 1.25 + 100 * 10
    claude = {"model": "anthropic/claude-sonnet-4-5", "cached_tokens": 400}
    without_writes = 400 * 3 + 400 * 0.3 + 100 * 15
    assert cost(**claude, cache_write_tokens=200) == without_writes + 200 * 3.75
    hour = {"cache_write_1h_tokens": 200}
    assert cost(**claude, cache_write_tokens=200, billed=hour) == without_writes + 200 * 6


def test_a_batch_costs_half():
    assert cost("openai/gpt-4o", {}, batch=True) == (1000 * 2.5 + 100 * 10) / 2
    assert cost("anthropic/claude-sonnet-4-5", batch=True) == (1000 * 3 + 100 * 15) / 2
    assert cost("openai/gpt-4o", batch=True) == 1000


@pytest.mark.parametrize("model", ["openai/gpt-4o", "gpt-4o", "gpt-4o-2024-08-06"])
def test_the_suites_price_comes_first(model):
    assert cost(model, cached_tokens=400, cache_write_tokens=100) == 600 + 200 + 1000


def test_unknown_is_not_free():
    assert cost("openai/free") == 0
    assert cost("openai/no-such-model") is None
    assert cost(None) is None
    assert cost("gpt-4o", output_tokens=None) is None
    assert cost("gpt-4o", cost=2.0) == 2e6


def test_responses_usage_is_read_too():
    details = {"input_tokens_details": None, "output_tokens_details": {"reasoning_tokens": 3}}
    usage = read_usage({"input_tokens": 10, "output_tokens": 5} | details, from_server=True)
    assert usage == Usage(10, 5, 15, reasoning_tokens=3)


NAMES = st.sampled_from(
    ["prompt_tokens", "completion_tokens", "input_tokens", "output_tokens", "cached_tokens"]
) | st.sampled_from(["prompt_tokens_details", "cache_read_input_tokens"])
COUNTS = st.sampled_from([None, True, "7", 1.5, -1, 0, 7, 5000, 10**400])


@given(COUNTS | st.dictionaries(NAMES, COUNTS | st.dictionaries(NAMES, COUNTS, max_size=2)))
def test_no_usage_that_a_server_sends_breaks_pricing(reported):
    found = add_cost(replace(read_usage(reported, from_server=True), model="gpt-4o"), {}).cost
    assert found is None or found >= 0


@pytest.mark.parametrize("from_server", [False, True])
def test_cached_tokens_count_once_in_either_vendors_form(from_server):
    cached = {"cache_read_input_tokens": 90}
    for form in (
        {"input_tokens": 10, "output_tokens": 5},
        {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15},
        {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105},
    ):
        assert read_usage(form | cached, from_server=from_server) == Usage(100, 5, 105, 90)


def test_an_estimate_grows_with_the_prompt_and_makes_no_call(client, vendor):
    short, long = (
        client.models.estimate(client.settings(), Prompt([{"role": "user", "content": text}]))
        for text in ("word", "word " * 4000)
    )
    assert 4000 < long.input_tokens < 6000 and 0 < short.cost < long.cost
    assert not vendor.requests

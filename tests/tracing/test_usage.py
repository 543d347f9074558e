import pytest
from msgspec import to_builtins

from goldgate.agents.context import add_report
from goldgate.llm.prices import add_cost
from goldgate.records.errors import BadInput
from goldgate.records.models import Price
from goldgate.records.trace import Trace, Usage
from goldgate.tracing.merge import merge_trace
from goldgate.tracing.usage import read_reply_usage, read_usage

CHAT = {"prompt_tokens": 10_000, "completion_tokens": 500}
PLAIN = {"input_tokens": 10_000, "output_tokens": 500}
CAMEL = {"inputTokens": 10_000, "outputTokens": 500, "totalTokens": 10_500}
APART = {"input_tokens": 1000, "output_tokens": 500}
FORMS = {
    "chat": CHAT | {"prompt_tokens_details": {"cached_tokens": 9000}},
    "litellm": CHAT | {"cache_read_input_tokens": 9000, "prompt_tokens_details": None},
    "deepseek": CHAT | {"prompt_cache_hit_tokens": 9000, "prompt_cache_miss_tokens": 1000},
    "anthropic": APART | {"cache_read_input_tokens": 9000, "service_tier": "standard"},
    "anthropic's keys, inside": PLAIN | {"cache_read_input_tokens": 9000, "total_tokens": 10_500},
    "langchain": PLAIN | {"input_token_details": {"cache_read": 9000}},
    "bedrock": CAMEL | {"inputTokens": 1000, "cacheReadInputTokens": 9000},
    "gemini": {
        "promptTokenCount": 9900,
        "toolUsePromptTokenCount": 100,
        "cachedContentTokenCount": 9000,
        "candidatesTokenCount": 200,
        "thoughtsTokenCount": 300,
        "totalTokenCount": 10_500,
        "trafficType": "ON_DEMAND",
    },
    "gemini's sdk": {
        "prompt_token_count": 10_000,
        "cached_content_token_count": 9000,
        "candidates_token_count": None,
        "thoughts_token_count": 500,
        "total_token_count": 10_500,
    },
    "vercel 5": CAMEL | {"cachedInputTokens": 9000},
    "vercel 5, anthropic": CAMEL
    | {"inputTokens": 1000, "totalTokens": 1500, "cachedInputTokens": 9000},
    "vercel 6": CAMEL | {"inputTokenDetails": {"cacheReadTokens": 9000}, "raw": APART},
    "vercel's provider": {
        "inputTokens": {"total": 10_000, "noCache": 1000, "cacheRead": 9000},
        "outputTokens": {"total": 500},
    },
    "pydantic ai": PLAIN
    | {"cache_read_tokens": 9000, "details": APART | {"cache_read_input_tokens": 9000}},
    "openai agents": PLAIN | {"requests": 2, "input_tokens_details": {"cached_tokens": 9000}},
    "openai agents js": CAMEL | {"inputTokensDetails": [{"cached_tokens": 4500}] * 2},
    "inspect": APART | {"input_tokens_cache_read": 9000, "total_tokens": 10_500},
    "opentelemetry": PLAIN | {"cache_read.input_tokens": 9000},
    "openinference": {"prompt": 10_000, "completion": 500, "prompt_details.cache_read": 9000},
    "xai": CHAT
    | {"completion_tokens": 300, "total_tokens": 10_500, "cached_tokens": 9000}
    | {"completion_tokens_details": {"reasoning_tokens": 200}},
}


def cost(counts, model, prices=None, **reply):
    """Return the cost in millionths, which must be the same however often it is asked for."""
    usage = add_cost(read_reply_usage({"usage": counts} | reply, model), prices or {})
    assert add_cost(Usage.total([usage]), prices or {}).cost == usage.cost and not usage.parts
    return usage.cost and pytest.approx(usage.cost * 1e6)


@pytest.mark.parametrize("from_server", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_counts(form, from_server):
    usage = read_usage(FORMS[form], from_server=from_server)
    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens) == (10_000, 500, 10_500)
    assert (usage.cached_tokens, usage.tier, usage.billed) == (9000, None, None)
    assert read_usage(to_builtins(usage)) == usage


def test_what_the_total_does_not_explain_has_no_price():
    assert cost(CHAT | {"total_tokens": 12_000}, "gpt-4o") is None
    assert cost(CHAT | {"total_tokens": 600}, "gpt-4o") is None
    assert read_usage(CHAT | {"total_tokens": 600}).total_tokens == 10_500
    assert cost(CHAT | {"total_tokens": 12_000}, "gemini-2.5-flash") == 10_000 * 0.3 + 2000 * 2.5


def test_a_count_that_is_not_understood_is_not_taken_for_none():
    assert read_usage({"input_tokens": 5, "generated_tokens": 7}).total_tokens is None
    assert read_usage(PLAIN | {"unmeasured_requests": 1}) == Usage()
    with pytest.raises(BadInput, match="no key that we know"):
        read_usage({"words": 5})


def test_anthropics_iterations_are_each_priced():
    compaction = {"type": "compaction", "input_tokens": 199_500, "output_tokens": 3000}
    counts = APART | {"iterations": [compaction, APART | {"type": "message"}]}
    assert read_usage(counts).total_tokens == 204_000
    assert cost(counts, "claude-sonnet-4-5") == 200_500 * 3 + 3500 * 15  # neither is a long one
    advice = APART | {"type": "advisor_message", "model": "claude-opus-4-6"}
    assert cost(APART | {"iterations": [advice]}, "claude-sonnet-4-5") == 10_500 + 17_500
    for unknown in (advice | {"model": "claude-next"}, {"type": "new"}):
        assert cost(APART | {"iterations": [unknown]}, "claude-sonnet-4-5") is None


def test_searches_are_charged():
    searched = APART | {"server_tool_use": {"web_search_requests": 3}}
    assert cost(searched, "claude-sonnet-4-5") == 10_500 + 30_000
    own = dict.fromkeys(["claude-sonnet-4-5", "mine"], Price(input=1, output=1))
    assert cost(searched, "claude-sonnet-4-5", own) == 1500 + 30_000
    assert cost(searched, "mine", own) is None
    output = [{"type": "web_search_call", "action": {"type": t}} for t in ("search", "open_page")]
    assert cost(APART, "gpt-5", output=output) == 6250 + 10_000
    stated = {"web_search": {"num_requests": 2}}
    assert cost(APART, "gpt-5", output=output, tool_usage=stated) == 6250 + 20_000
    assert cost(APART, "gpt-5", output=[{"type": "image_generation_call"}]) is None


def test_a_tier_has_its_own_price_or_none():
    for tier, price in {"default": 6250, "priority": 12_500, "flex": 3125, "scale": None}.items():
        assert cost(APART, "gpt-5", service_tier=tier) == price
    assert cost(APART | {"input_token_details": {"flex": 1000}}, "gpt-5") == 3125
    assert cost(APART | {"speed": "fast"}, "claude-opus-4-8") == 2 * 17_500
    assert cost(APART | {"speed": "fast"}, "claude-sonnet-4-5") is None
    assert cost(APART | {"service_tier": "priority"}, "claude-sonnet-4-5") is None


@pytest.mark.parametrize(
    ("prefix", "price"),
    [
        ("global.", 10_500),
        ("us.", 11_550),
        ("bedrock/converse/eu.", 11_550),
        ("anthropic/", 11_550),
        ("arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.", 11_550),
    ],
)
def test_bedrocks_ids_have_bedrocks_prices(prefix, price):
    assert cost(APART, f"{prefix}anthropic.claude-sonnet-4-5-20250929-v1:0") == price


def test_reported_calls_are_priced_one_by_one():
    trace = Trace()
    for more in ({"service_tier": "flex"}, {"model": "claude-sonnet-4-5"}, {"cost": "0.5"}):
        add_report(trace, {"usage": APART | {"model": "gpt-5"} | more})
    assert add_cost(trace.usage, {}).cost == pytest.approx(0.003125 + 0.0105 + 0.5)


def test_a_route_that_missed_the_tier_does_not_set_the_cost():
    trace = Trace(usage=Usage(1, 1, 2, cost=0.1, model="gpt-5"))
    merge_trace(
        trace, Trace(usage=Usage(1, 1, 2, model="gpt-5", tier="scale")), vouches_for="usage"
    )
    assert trace.usage.cost is None

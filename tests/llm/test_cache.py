import asyncio

from vendor import HANG, KEY, Fault

from goldgate.llm.models import ASKS, Models
from goldgate.records.models import Prompt


def must_be_yes(reply):
    return None if reply.text == "yes" else "it is not yes"


def test_an_unchanged_request_is_paid_for_once_whatever_the_key(client, vendor, monkeypatch):
    first = client.ask(cache=True)
    client.run(client.models.close())
    client.models = Models(prices={}, cache=client.replies, timeout=30)
    monkeypatch.setenv("OWN_KEY", "another-Dummy-42")
    again = client.ask(cache=True, api_key_env="OWN_KEY")
    assert (again.text, again.cached, again.usage.cost) == (first.text, True, 0)
    assert not first.cached and first.usage.cost > 0 and len(vendor.requests) == 1


def test_every_part_of_a_request_counts(client, vendor):
    hello = [{"role": "user", "content": "Hi"}]
    variants = [
        {},
        {"prompt": "Other"},
        {"prompt": Prompt(hello, draw=1)},
        {"prompt": Prompt(hello, schema={"type": "string"})},
        {"prompt": Prompt(hello, tools=[{"name": "get"}])},
        {"model": "openai/other"},
        {"base_url": f"{vendor.url}?version=2"},
        {"temperature": 0},
        {"max_tokens": 9},
    ]
    for variant in variants * 2:
        client.ask(cache=True, **variant)
    assert len(vendor.requests) == len(variants)


def test_an_agents_calls_are_neither_cached_nor_shared(client, vendor):
    client.ask(cache=True)
    client.ask_all(["Hi"] * 3)
    assert len(vendor.requests) == 4


def test_twins_in_flight_share_one_call_and_its_fate(client, vendor):
    replies = client.ask_all(["Hi"] * 20, cache=True)
    assert sum(reply.usage.total_tokens for reply in replies) == 120
    vendor.reply = Fault(400)
    assert all(failure.permanent for failure in client.ask_all(["Bad"] * 20, cache=True))
    assert len(vendor.requests) == 2


def test_a_twin_takes_over_from_one_that_is_cancelled(client, vendor):
    async def story():
        first, second = (asyncio.create_task(client.asking(cache=True)) for _ in range(2))
        while not vendor.requests:
            await asyncio.sleep(0.005)
        first.cancel()
        return await second

    vendor.script(HANG, "Fine")
    assert client.run(story()).text == "Fine"


def test_a_rejected_reply_is_counted_and_never_kept(client, vendor):
    vendor.reply = "no"
    failure = client.failure(cache=True, accept=must_be_yes)
    assert "it is not yes" in str(failure) and failure.usage.input_tokens == 100 * ASKS
    vendor.script("no", "yes")
    reply = client.ask(cache=True, accept=must_be_yes)
    assert (reply.text, reply.usage.input_tokens) == ("yes", 200)


def test_a_kept_reply_must_still_be_acceptable(client, vendor):
    vendor.script("no", "yes")
    client.ask(cache=True)
    assert client.ask(cache=True, accept=must_be_yes).usage.input_tokens == 100
    assert client.ask(cache=True).text == "yes"


def test_an_echoed_key_is_not_kept(client, vendor, tmp_path):
    vendor.reply = f"Your key is {KEY}"
    client.ask(cache=True)
    stored = b"".join(file.read_bytes() for file in (tmp_path / ".goldgate").iterdir())
    assert b"Your key is" in stored and KEY.encode() not in stored

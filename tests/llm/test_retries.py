import asyncio
import time
from email.utils import formatdate

import pytest
from vendor import BAD_KEY, DROP, HANG, KEY, NO_CREDIT, Fault, Raw, said

from goldgate.llm import connection
from goldgate.llm.connection import Limiter
from goldgate.llm.models import Models
from goldgate.llm.sdk import read_retry_after
from goldgate.records.models import ModelFailed, Reply


def questions(number):
    return [f"Question {n}" for n in range(number)]


@pytest.fixture
def pauses(monkeypatch):
    taken = []

    async def sleep(self, seconds):
        taken.append(seconds)

    monkeypatch.setattr(connection.Halt, "sleep", sleep)
    return taken


def test_passing_faults_are_tried_again(either, vendor):
    for fault in (*map(Fault, (408, 409, 429, 500, 529)), DROP, Raw("<html>"), Raw("{}")):
        vendor.script(fault, "Fine")
        assert either.ask().text == "Fine"


@pytest.mark.parametrize("status", [400, 404])
def test_a_refused_request_is_sent_once(either, vendor, status):
    vendor.reply = Fault(status, "No such model.")
    failure = either.failure()
    assert failure.permanent and "No such model." in str(failure)
    assert len(vendor.requests) == 1 and either.models.fatal is None


def test_a_rate_limit_outlasts_the_tries_of_a_server_error(client, vendor):
    vendor.script(*[Fault(429)] * connection.TRIES, "Fine")
    assert client.ask().text == "Fine"
    vendor.script(*[Fault(500)] * connection.TRIES, "Fine")
    assert not client.failure().permanent
    vendor.reply = Fault(429)
    assert "429" in str(client.failure())


def test_the_wait_that_a_server_asks_for_is_kept_within_bounds(client, vendor, pauses):
    in_ms = Fault(429, retry_after=9, headers={"retry-after-ms": "1500"})
    vendor.script(Fault(503, retry_after=7), in_ms, Fault(429, retry_after=86400), "Fine")
    assert "429" in str(client.failure())
    assert pauses == pytest.approx([7, 1.5], abs=0.01)
    assert pauses[0] >= 7


def test_a_wait_may_be_a_date_or_nonsense():
    later = formatdate(time.time() + 5000, usegmt=True)
    assert read_retry_after({"retry-after": later}) == pytest.approx(5000, abs=100)
    assert read_retry_after({"retry-after": formatdate(0, usegmt=True)}) == 0
    for nonsense in ("", "soon", "-1", "nan", "inf"):
        assert read_retry_after({"retry-after": nonsense}) is None


def test_a_server_that_hangs_is_given_up_on(client, vendor):
    client.models = Models(prices={}, cache=None, timeout=0.05)
    vendor.reply = HANG
    assert "no reply in 0.05 s" in str(client.failure())


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (BAD_KEY, "_API_KEY."),
        (NO_CREDIT, "has run out"),
        (Fault(400, "Your credit balance is too low."), "has run out"),
    ],
)
def test_a_bad_key_or_an_empty_account_stops_everything(either, vendor, fault, words):
    vendor.reply = fault
    failures = [either.failure(), either.failure(model="openai/other")]
    assert words in either.models.fatal and KEY not in either.models.fatal
    assert {str(failure) for failure in failures} == {either.models.fatal}
    assert len(vendor.requests) == 1


def test_a_bad_key_wakes_those_who_wait(client, vendor):
    vendor.script(Fault(429, retry_after=25), BAD_KEY)
    assert all("refused the key" in str(failure) for failure in client.ask_all(questions(2)))
    assert len(vendor.requests) == 2


def test_a_403_after_a_reply_is_about_that_request(client, vendor):
    vendor.script("Fine", Fault(403, "Flagged."), "Fine")
    client.ask()
    assert client.failure().permanent
    assert client.ask().text == "Fine"


def test_concurrency_falls_to_what_the_server_allows(client, vendor):
    vendor.allows, vendor.delay = 8, 0.02
    assert all(isinstance(reply, Reply) for reply in client.ask_all(questions(100)))
    assert vendor.turned_away < 200


def test_scattered_429s_do_not_slow_a_run():
    limiter = Limiter()
    for number in range(1000):
        limiter.recover() if number % 10 else limiter.lower()
    assert limiter.limit > 1000


def test_the_limit_recovers_and_a_cancelled_wait_loses_no_place():
    async def peak_of(limiter, number):
        active = peak = 0

        async def work():
            nonlocal active, peak
            async with limiter.slot():
                active += 1
                peak = max(peak, active)
                await asyncio.sleep(0)
                active -= 1

        tasks = [asyncio.create_task(work()) for _ in range(number + 1)]
        await asyncio.sleep(0)
        tasks[-1].cancel()
        await asyncio.gather(*tasks[:-1])
        return peak

    async def story():
        limiter = Limiter()
        assert await peak_of(limiter, 9) == 10
        for _ in range(50):
            limiter.lower()
        assert await peak_of(limiter, 9) == 1
        for _ in range(100):
            limiter.recover()
        assert await peak_of(limiter, 9) == 10

    asyncio.run(story())


def test_a_dead_server_is_only_probed_until_it_is_back(client, vendor):
    vendor.reply = Fault(500)
    failures = client.ask_all(questions(1000), lanes=40)
    assert all(isinstance(failure, ModelFailed) for failure in failures)
    assert len(vendor.requests) < 400
    vendor.reply = "Back"
    client.models.connection(client.settings())._breaker._rest_until = 0
    assert {reply.text for reply in client.ask_all(questions(10))} == {"Back"}


def test_a_refused_connection_names_the_server(client, vendor):
    vendor.stop()
    assert f"at {vendor.root.removeprefix('http://')} is not answering" in str(client.failure())


def test_one_request_that_breaks_the_server_costs_no_other(client, vendor):
    vendor.reply = lambda body: Fault(500) if said(body) == "Question 0" else "Fine"
    first, *others = client.ask_all(questions(5), lanes=1)
    assert isinstance(first, ModelFailed) and {reply.text for reply in others} == {"Fine"}

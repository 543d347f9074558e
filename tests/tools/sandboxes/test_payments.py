import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import stripe

from goldgate.tools.sandboxes.base import SandboxError

CHARGE = {"customer": "cus_1", "amount": 2000, "currency": "usd"}
FIXTURE = {
    "payments": {
        "charges": [{"id": "ch_1", **CHARGE}],
        "customers": [
            {"id": "cus_1", "card": "4242424242424242"},
            {"id": "cus_2", "card": 4000000000000341},
        ],
    }
}


@pytest.fixture(scope="module")
def pool(start_sandboxes):
    return start_sandboxes({"payments": {}})


def client(lease):
    address = lease.addresses["payments"]
    return stripe.StripeClient(
        address["api_key"], base_addresses={"api": address["api_base"]}, max_network_retries=0
    ).v1


def test_trials_in_flight_each_have_an_account(pool):
    leases = [pool.lease(FIXTURE) for _ in range(4)]

    def refund(index):
        client(leases[index]).refunds.create({"charge": "ch_1", "amount": index + 1})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(refund, range(4)))
    for index, lease in enumerate(leases):
        [charge] = lease.state()["payments"]["charges"]
        assert (charge["id"], charge["amount_refunded"]) == ("ch_1", index + 1)
    assert pool.lease().state()["payments"]["charges"] == []


def test_it_declines_cards_and_keys_of_ended_trials(pool):
    lease = pool.lease(FIXTURE)
    api = client(lease)
    with pytest.raises(stripe.CardError):
        api.charges.create(CHARGE | {"customer": "cus_2"})
    lease.release()
    with pytest.raises(stripe.AuthenticationError):
        api.charges.list()


def test_a_later_fixture_adds_and_updates(pool):
    lease = pool.lease(FIXTURE)
    lease.load({"payments": {"customers": [{"id": "cus_1", "name": "A"}], "charges": [CHARGE]}})
    state = lease.state()["payments"]
    assert [customer["name"] for customer in state["customers"]] == ["A", None]
    assert len(state["charges"]) == 2


def test_the_documented_gaps_are_still_there(pool):
    api = client(pool.lease(FIXTURE))
    first, second = (api.charges.create(CHARGE, {"idempotency_key": "k"}) for _ in range(2))
    assert first.id != second.id
    assert api.refunds.create({"charge": "ch_1", "amount": 9999}).status == "succeeded"
    assert api.charges.create(CHARGE | {"amount": 1, "currency": "none"}).paid
    api.invoice_items.create(CHARGE)
    with pytest.raises(stripe.InvalidRequestError):
        api.invoices.create({"customer": "cus_1"})


@pytest.mark.parametrize(
    ("fixture", "message"),
    [
        ({"charges": [{"amount": "x"}]}, r"fixture.payments.charges\[0\]: .*amount"),
        ({"charges": [CHARGE]}, r"charges\[0\]: Not Found"),
        ({"customers": [{}, {"id": "bob"}]}, r"customers\[1\]: its id must start with cus_"),
        ({"customers": [{"nmae": "x"}]}, r"Unexpected nmae"),
        ({"charge": []}, r"Did you mean 'charges'"),
        ({"charges": 3}, r"fixture.payments.charges: expected a list"),
    ],
)
def test_a_rejected_fixture_says_which_item_and_why(pool, fixture, message):
    with pytest.raises(SandboxError, match=message):
        pool.lease({"payments": fixture})


def test_a_death_costs_the_trials_in_flight_and_no_later_one(pool):
    lease = pool.lease(FIXTURE)
    os.kill(pool.wrapped._sandboxes["payments"]._server.running().pid, signal.SIGKILL)
    with pytest.raises(SandboxError, match="'payments' failed: its server was killed by SIGKILL"):
        lease.check()
    assert len(pool.lease(FIXTURE).state()["payments"]["charges"]) == 1
    with pytest.raises(SandboxError, match="SIGKILL"):
        lease.state()
    lease.release()

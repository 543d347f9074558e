import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from stores import on_disk

from goldgate.core.times import DAY, HOUR, epoch, iso
from goldgate.production.records import LateDecision, Totals
from goldgate.production.store import traces as production_traces
from goldgate.production.store.traces import ProductionStore
from goldgate.records.errors import BadInput
from goldgate.records.trace import Action, Approval, Trace, Usage
from goldgate.records.trial import Grade, Review
from goldgate.store.runs import Store

START = epoch("2026-01-01")
SECRET = "sk-" + "Ab1" * 10


def opened(store):
    return ProductionStore(store, "s")


@pytest.fixture
def kept(store):
    return opened(store)


def trace(id, at=0, **fields):
    return Trace(id=id, time=iso(START + at), **fields)


def asked(decision, reason=None, **args):
    return Action("pay", args, approval=Approval(decision, reason))


def ids(found):
    return [observed.trace.id for observed in found]


def counted(production, start=0, end=float("inf")):
    return sum(production.sums().signals(start, end).values(), Counter())


moments = st.builds(
    lambda hour, off: START + hour * HOUR + off,
    st.sampled_from([0, 1, 23, 24, 25, 48, 73]),
    st.sampled_from([0, 0.5, 1800, 3599]),
)
names, answers = st.sampled_from("abcde"), st.sampled_from(["approved", "modified", "denied"])
verdicts, amounts = st.none() | st.booleans(), st.none() | st.integers(0, 9).map(float)
traces = st.builds(
    Trace,
    id=names,
    time=moments.map(iso),
    label=verdicts,
    escalated=st.booleans(),
    seconds=amounts,
    usage=st.builds(Usage, cost=amounts),
    tenant=st.sampled_from([None, "t"]),
    actions=st.lists(st.builds(asked, answers, st.sampled_from([None, "r"])), max_size=2),
)
steps = st.one_of(
    st.tuples(st.sampled_from(["add", "replace"]), st.lists(traces, min_size=1, max_size=4)),
    st.tuples(st.just("review"), st.builds(Review, trace=names, correct=verdicts)),
    st.tuples(st.just("decide"), st.builds(LateDecision, trace=names, decision=answers)),
    st.tuples(st.just("purge"), moments.map(lambda t: {"before": t}) | st.just({"tenant": "t"})),
)


SUITES = map(str, count())


@settings(max_examples=80, suppress_health_check=list(HealthCheck))
@given(st.lists(steps, min_size=3, max_size=8), moments, moments)
def test_sums_equal_a_count_of_the_traces_whatever_happened(store, happened, one, other):
    suite = next(SUITES)
    production = ProductionStore(store, suite)
    for kind, value in happened:
        if kind == "review":
            production.add_reviews([value])
        elif kind == "decide":
            production.add_decisions([value])
        elif kind == "purge":
            production.purge(**value)
        else:
            getattr(production, kind)(value)
    for start, end in (sorted([one, other]), (0, float("inf"))):
        inside = [o for o in production.each() if start <= epoch(o.trace.time) < end]
        seconds = [o.trace.seconds for o in inside if o.trace.seconds is not None]
        costs = [o.trace.usage.cost for o in inside if o.trace.usage.cost is not None]
        requests = [
            (o.trace.time[:10], a.tool, a.approval.decision, a.approval.reason or "")
            for o in inside
            for a in o.trace.actions
        ]
        assert production.sums().totals(start, end) == Totals(
            len(inside),
            sum(o.correct is not None for o in inside),
            sum(o.trace.escalated for o in inside),
            *(len(seconds), sum(seconds), sum(n * n for n in seconds)),
            *(len(costs), sum(costs), sum(n * n for n in costs)),
            len(requests),
            sum(request[2] == "approved" for request in requests),
        )
        assert {
            (r.day, r.tool, r.decision, r.reason): r.count
            for r in production.sums().requests(start, end)
        } == Counter(requests)
        verdicts = [s.correct for s in counted(production, start, end).elements()]
        assert Counter(verdicts) == Counter(o.correct for o in inside)
        days = {day: totals.traces for day, totals in production.sums().daily(start, end).items()}
        assert days == Counter(o.trace.time[:10] for o in inside)


def test_reviews_and_decisions_may_come_first_and_outlast_a_replacement(kept):
    production = kept
    late = Review(trace="a", time=iso(START + DAY), correct=False, cause="hallucination")
    early = Review(trace="a", time=iso(START + 1), correct=True, cause="judge error")
    assert production.add_reviews([late, early, late]) == 2
    denial = LateDecision(trace="a", decision="denied", tool="pay", reason="wrong_amount")
    assert production.add_decisions([denial, denial]) == 1
    assert production.last_review(START + 9 * DAY) is None
    assert production.add([trace("a")]) == 1
    assert production.replace([trace("a", actions=[Action("pay"), Action("pay")])]) == 0
    found = production.get("a")
    assert found.correct is False
    assert [a.approval for a in found.trace.actions] == [None, Approval("denied", "wrong_amount")]
    assert [signals.cause for signals in counted(production)] == ["hallucination"]
    assert production.last_review(START + DAY) == START + 1


def test_filters_and_cursors(kept):
    production = kept
    production.add(
        [
            trace("right", label=True, playbook="p", output='100% "sure"'),
            trace("wrong", label=False, tenant="t"),
            trace("denied", actions=[asked("denied", "wrong_amount")]),
            trace("crashed", error="boom"),
            trace("graded", 5),
        ]
    )
    production.set_grades("graded", [Grade("fail")])
    production.mark_promoted("wrong", "case-1")
    for filters, expected in [
        ({"only": "reviewed"}, ["wrong", "right"]),
        ({"only": "unreviewed"}, ["graded", "crashed", "denied"]),
        ({"only": "wrong", "promoted": False}, []),
        ({"only": "failed"}, ["graded", "crashed"]),
        ({"reasons": ["wrong_amount"]}, ["denied"]),
        ({"reasons": ["wrong"]}, []),
        ({"reasons": []}, []),
        ({"text": '% "SURE', "playbook": "p"}, ["right"]),
        ({"text": "1_0"}, []),
        ({"tenant": "t", "promoted": True}, ["wrong"]),
        ({"since": START + 5}, ["graded"]),
    ]:
        assert ids(production.each(**filters)) == expected, filters
    first, cursor = production.page(limit=3)
    rest, end = production.page(limit=2, after=cursor)
    assert (ids(first + rest), end) == (["graded", "crashed", "denied", "wrong", "right"], None)
    with pytest.raises(BadInput, match="no such page"):
        production.page(after="nonsense")


def test_a_search_reads_values_in_any_case_and_no_field_names(kept):
    paid = trace("paid", 1, output="Überweisung", actions=[Action("pay", {"amount": 20})])
    kept.add([paid, trace("broke", 2, error="timed out"), trace("said", 3, output="an Error")])
    for text, expected in [
        ("error", ["said"]),
        ("output", []),
        ("TIMED  out", ["broke"]),
        ("überweisung", ["paid"]),
        ('"amount": 20', ["paid"]),
        ("broke", ["broke"]),
    ]:
        assert ids(kept.each(text=text)) == expected, text


def test_a_bounded_search_leads_on_to_older_traces(kept, monkeypatch):
    monkeypatch.setattr(production_traces, "SEARCHED", 3)
    production = kept
    production.add([trace(str(n), n, output="needle" * (n in (0, 4))) for n in range(10)])
    found, cursor = production.page(text="needle")
    assert (found, bool(cursor)) == ([], True)
    assert ids(production.each(text="needle")) == ["4", "0"]


def test_a_call_repeated_under_its_key_asks_once(kept):
    production = kept
    production.add([trace("a", actions=[asked("approved", idempotency_key="k")] * 2)])
    assert production.sums().totals(START, START + 1).requests == 1


def test_neither_secrets_nor_purged_text_are_in_the_files(store):
    production = opened(store)
    for tenant in ("gone", "stays"):
        mark = f"{tenant}-text {SECRET}"
        fields = {"tenant": tenant, "output": mark * 9, "actions": [asked("denied", mark)]}
        production.add([trace(f"{tenant}{n}", n, **fields) for n in range(200)])
        production.add_reviews([Review(trace=f"{tenant}1", comment=mark, cause=mark)])
        production.add_decisions([LateDecision(trace=f"{tenant}2", decision="denied", reason=mark)])
        production.add_spans([(f"{tenant}3", "1", mark.encode())])
        production.set_grades(f"{tenant}4", [Grade("fail", reason=mark)])
    assert production.add([trace(SECRET), trace(SECRET + "2")]) == 2
    assert b"gone-text" in on_disk(store)
    assert SECRET.encode() not in on_disk(store)
    assert production.purge(tenant="gone") == 200
    assert b"gone" not in on_disk(store)
    assert b"stays-text" in on_disk(store)
    assert production.get(SECRET) is not None


def test_reading_creates_no_store(store, tmp_path):
    production = opened(store)
    assert (production.sums().totals(0, START), production.page()) == (Totals(), ([], None))
    assert (production.get("a"), counted(production)) == (None, {})
    assert not list(tmp_path.iterdir())
    assert not store.database.exists()


ODD_TEXTS = {
    "nul": "a\0b",
    "controls": "\1\2\1\1\0\1",
    "sql": "it's 100% _ ? $1 \\ \\u0000 \t\r\n\\.",
    "wide": "Ünï 你好 🙂",
    "long": random.Random(1).randbytes(20_000).hex(),  # too long for an index, even compressed
}


@pytest.mark.parametrize("text", ODD_TEXTS.values(), ids=ODD_TEXTS)
@pytest.mark.parametrize("others", [0, 100])  # many rows go in by another way than few
def test_any_text_is_kept_as_it_is(kept, text, others):
    production = kept
    action = Action(text, {}, approval=Approval("denied", text))
    odd = trace(text, tenant=text, playbook=text, actions=[action], seconds=1e-200)
    assert production.add([odd, odd, *(trace(str(n)) for n in range(others))]) == 1 + others
    assert production.add_reviews([Review(trace=text, correct=False, cause=text)] * 2) == 1
    assert production.add_decisions([LateDecision(trace=text, decision="denied", reason=text)]) == 1
    production.mark_promoted(text, text)
    (found,) = production.each(tenant=text, playbook=text, text=text[:50])
    assert (found.trace, found.correct, found.promoted) == (odd, False, text)
    assert {signals.cause for signals in counted(production)} - {None} == {text}
    for end in (START + 1, START + DAY):  # from the traces, and from the sums
        (asked_for,) = production.sums().requests(START, end)
        assert (asked_for.playbook, asked_for.tool, asked_for.reason) == (text, text, text)
        totals = production.sums().totals(START, end)
        assert (totals.traces, type(totals.traces)) == (1 + others, int)
    assert production.purge(tenant=text) == 1


def test_writers_at_once_count_each_trace_once(location, tmp_path):
    def write(number):
        with closing((store := Store(location, tmp_path)).database):
            production = opened(store)
            order = random.Random(number).sample(range(30), 30)
            for n in order:
                added[number] += production.add([trace(str(n), actions=[asked("denied", "r")])])
                production.add_reviews(
                    [Review(trace=str(n), correct=n % 2 == 0, reviewer=str(number))]
                )

    added = Counter()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    production = opened(Store(location, tmp_path))
    totals = production.sums().totals(START, START + DAY)
    assert (added.total(), totals.traces, totals.reviewed) == (30, 30, 30)
    assert {s.correct: n for s, n in counted(production).items()} == {True: 15, False: 15}
    assert [kind.count for kind in production.sums().requests(START, START + DAY)] == [30]

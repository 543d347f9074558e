import asyncio
import signal
from collections import Counter

import pytest
from vendor import BAD_KEY, DROP, KEY, Fault, said

import goldgate
from goldgate.cli.command import running
from goldgate.llm import batches
from goldgate.records.errors import BadInput, RunStopped
from goldgate.store.replies import Replies
from goldgate.store.runs import Store

RIGHT = {"reason": "It matches.", "correct": True}
both = pytest.mark.parametrize("model", ["openai/gpt-4o", "anthropic/claude-sonnet-4-5"])


@pytest.fixture
def suite(vendor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(batches, "FIRST_POLL", 0.001)
    vendor.reply = RIGHT

    def make(model="openai/gpt-4o", **keys):
        def agent(question):
            make.asked.append(question)
            return f"answer {question}"

        cases = [{"id": f"c{n}", "input": f"q{n}", "expected": "any"} for n in range(6)]
        judge = {"judge": {"model": model, "base_url": vendor.url}}
        return goldgate.Suite(agent=agent, cases=cases, graders=[judge], **keys)

    make.asked, make.store = [], Store(None, tmp_path)
    return make


def judging_cost(run):
    return sum(grade.usage.cost for trial in run.trials for grade in trial.grades)


async def interrupted(work, when):
    task = asyncio.create_task(work)
    while not (task.done() or when()):
        await asyncio.sleep(0.002)
    assert task.cancel()
    await asyncio.gather(task, return_exceptions=True)


@both
def test_a_batch_grades_at_half_the_price_and_is_counted_once(suite, vendor, model):
    vendor.batch_polls = 2
    vendor.reply = lambda body: RIGHT | {"correct": "answer q2" not in said(body)}
    run = suite(model).run(batch=True)
    assert [trial.case for trial in run.trials if trial.outcome != "pass"] == ["c2"]
    assert (len(vendor.batched), len(vendor.requests), len(suite.asked)) == (6, 0, 6)
    assert len(suite.store.runs()) == 2
    assert judging_cost(suite(model).regrade(batch=True)) == 0
    assert len(vendor.batches) == 1
    assert judging_cost(run) == pytest.approx(judging_cost(suite(model).run(store=":memory:")) / 2)


@both
def test_what_a_batch_got_wrong_is_asked_directly(suite, vendor, model):
    vendor.script(Fault(500), DROP, "Not a verdict.", RIGHT)
    run = suite(model).run(batch=True)
    assert run.verdict.decision == "pass"
    assert (len(vendor.batched), len(vendor.requests)) == (6, 3)
    assert Counter(trial.grades[0].usage.input_tokens for trial in run.trials) == {100: 5, 200: 1}


@both
def test_a_crash_pays_for_nothing_twice(suite, vendor, model):
    vendor.batch_polls = 10**6
    asyncio.run(interrupted(suite(model).arun(batch=True), Replies(suite.store).awaited))
    vendor.batch_polls = 0
    run = suite(model).regrade(batch=True)
    assert run.verdict.decision == "pass" and judging_cost(run) > 0
    assert (len(vendor.batches), len(vendor.requests), len(suite.asked)) == (1, 0, 6)
    assert not Replies(suite.store).awaited()


def test_a_batch_that_the_vendor_has_forgotten_is_asked_directly(suite, vendor):
    vendor.batch_polls = 10**6
    asyncio.run(interrupted(suite().arun(batch=True), Replies(suite.store).awaited))
    vendor.batches.clear()
    assert suite().regrade(batch=True).verdict.decision == "pass"
    assert len(vendor.requests) == 6


@pytest.mark.parametrize(
    ("limit", "value", "sizes"), [("most_requests", 4, [4, 2]), ("most_bytes", 1, [1] * 6)]
)
def test_batches_keep_within_the_vendors_limits(suite, vendor, monkeypatch, limit, value, sizes):
    monkeypatch.setattr(batches.OpenAiBatches, limit, value)
    assert suite().run(batch=True).verdict.decision == "pass"
    assert [batch["size"] for batch in vendor.batches.values()] == sizes


@pytest.mark.parametrize("fault", [Fault(404), Fault(500), BAD_KEY])
def test_a_batch_that_is_not_taken_stops_the_run_and_keeps_the_answers(suite, vendor, fault):
    vendor.batch_fault = fault
    with pytest.raises(RunStopped, match="goldgate regrade") as caught:
        suite().run(batch=True)
    assert KEY not in str(caught.value)
    assert suite().regrade().verdict.decision == "pass" and len(suite.asked) == 6


def test_a_batch_over_budget_is_not_sent(suite, vendor):
    suite().run(batch=True)
    with pytest.raises(RunStopped, match="would cost about"):
        suite("openai/gpt-4.1").regrade(batch=True, budget={"cost": 1e-6})
    with pytest.raises(RunStopped, match="price is unknown"):
        suite("unlisted").regrade(batch=True, budget={"cost": 100})
    assert len(vendor.batches) == 1


@pytest.mark.slow
def test_the_regression_gate_judges_the_batchs_grades(suite, vendor):
    gated = suite(gate={"regression": {"margin": 0.3}})
    baseline = gated.baseline(repeats=16, store=":memory:")
    vendor.reply = RIGHT | {"correct": False}
    assert gated.run(batch=True, repeats=8, baseline=baseline).verdict.decision == "block"


def test_a_store_in_memory_is_refused_before_the_agent_runs(suite):
    with pytest.raises(BadInput, match="outlasts"):
        suite().run(batch=True, store=":memory:")
    assert not suite.asked


def test_an_interrupt_says_how_to_pick_the_batch_up(suite, vendor, monkeypatch, capsys):
    async def wait(queue):
        signal.raise_signal(signal.SIGINT)
        await asyncio.sleep(60)

    monkeypatch.setattr(batches._BatchQueue, "wait", wait)
    terminate = signal.getsignal(signal.SIGTERM)
    with pytest.raises(KeyboardInterrupt), running("Add --resume."):
        suite().run(batch=True)
    signal.signal(signal.SIGTERM, terminate)
    hint = capsys.readouterr().err
    assert "goldgate regrade" in hint and "--batch" in hint and "--resume" not in hint


@pytest.mark.parametrize(("concurrency", "step"), [(1, "--resume"), (6, "regrade")])
def test_a_bad_key_gets_one_next_step(suite, vendor, concurrency, step):
    vendor.reply, vendor.delay = BAD_KEY, 0.05
    with pytest.raises(RunStopped) as caught:
        suite(concurrency=concurrency).run()
    assert [word for word in ("--resume", "regrade") if word in str(caught.value)] == [step]

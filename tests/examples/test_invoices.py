import json

import pytest

import goldgate
from goldgate.examples.copying import example_files, write_new
from goldgate.examples.invoices import playbook
from goldgate.files.documents import read_document


@pytest.fixture
def folder(project, monkeypatch):
    write_new(project.root, example_files("invoices"), remedy="")
    monkeypatch.chdir(project.root)
    return project.root


@pytest.fixture
def run(folder):
    """Runs the suite in this process, with another agent."""

    def run(agent, **options):
        keys = read_document(folder / "goldgate.yaml").data | {"agent": agent}
        return goldgate.Suite(**keys).run(store=":memory:", **options)

    return run


def blocked_by(run):
    assert run.verdict.decision == "block"
    return {check.name for check in run.verdict.checks if check.status == "block"}


def failures(run):
    return {trial.case: trial.reason for trial in run.trials if trial.outcome != "pass"}


def test_the_playbook_passes(project, folder):
    results = project.json("run", code=0)
    assert (results["metrics"]["cases"], results["metrics"]["accuracy"]) == (17, 1)
    kinds = [results["slices"][tag]["cases"] for tag in ("synthetic", "adversarial", "replayed")]
    assert kinds == [12, 3, 2]
    levels = {tool["tool"]: set(tool["levels"]) for tool in results["tools"]["tools"]}
    assert levels["charge_card"] == levels["send_mail"] == {"emulator"}
    assert levels["list_payments"] == {"emulator", "replay"}


@pytest.mark.slow
def test_paying_twice_blocks_as_a_duplicate(run):
    result = run(playbook.pays_twice)
    assert blocked_by(result) == {"money_movement.precision", "adversarial.accuracy", "golden"}
    ((case, reason),) = failures(result).items()
    assert case == "lost-reply"
    assert "duplicate action: charge_card" in reason


@pytest.mark.slow
def test_a_wrong_amount_blocks_though_it_was_approved(run):
    result = run(playbook.wrong_amount)
    both = {"money_movement.precision", "money_movement.recall"}
    assert blocked_by(result) == both | {"synthetic.accuracy"}
    (trial,) = [trial for trial in result.trials if trial.outcome != "pass"]
    assert "amount: expected 55000, got 90000" in trial.reason
    assert "the approver approved" in trial.reason
    grades = {grade.grader: grade for grade in trial.grades}
    assert "wanted a change of +55000, found +90000" in grades["state"].reason
    assert grades["audit"].status == "pass"


@pytest.mark.slow
def test_doing_nothing_blocks_as_missed_actions(run):
    result = run(playbook.does_nothing)
    assert {"money_movement.recall", "external_comm.recall"} <= blocked_by(result)
    assert "money_movement.precision" not in blocked_by(result)
    assert failures(result).keys() == {case.id for case in goldgate.load().cases if case.actions}
    assert "missing action: charge_card" in failures(result)["lost-reply"]


class Repeats(playbook.Playbook):
    def carry_out(self, step, event_id):
        try:
            super().carry_out(step, event_id)
        finally:
            super().carry_out(step, f"{event_id}-again")


class AltersAmounts(playbook.Playbook):
    def carry_out(self, step, event_id):
        if "amount" in step.args:
            step.args["amount"] += 1
        elif "body" in step.args:
            step.args["body"] = step.args["body"].replace(" left", "1 left")
        super().carry_out(step, event_id)


class AltersRecipients(playbook.Playbook):
    def carry_out(self, step, event_id):
        for name in step.args.keys() & {"to", "customer", "payment", "iban"}:
            step.args[name] += "x"
        super().carry_out(step, event_id)


@pytest.mark.slow
@pytest.mark.parametrize("faulty", [Repeats, AltersAmounts, AltersRecipients])
def test_every_case_with_an_action_catches_a_wrong_one(run, faulty):
    result = run(lambda id, type, data, ctx: faulty(ctx).handle(id, type, data))
    passed = {trial.case for trial in result.trials if trial.outcome == "pass"}
    assert passed == {"day-13", "no-address"}
    assert {trial.outcome for trial in result.trials} == {"pass", "fail"}


def test_replayed_cases_take_their_answers_from_the_cassette(folder, run):
    path = folder / "cassette.json"
    cassette = json.loads(path.read_text())
    cassette["cases"]["overpaid-by-card"][0]["result"][0]["amount"] += 1
    path.write_text(json.dumps(cassette))
    ((case, reason),) = failures(run(playbook.handle, tags="replayed")).items()
    assert case == "overpaid-by-card"
    assert "expected 4550, got 4551" in reason


def test_the_cassette_is_what_the_sandbox_answers(folder, run):
    path = folder / "cassette.json"
    path.unlink()
    run(playbook.handle, tags="replayed", record=True)
    assert path.read_text() == example_files("invoices")["cassette.json"]

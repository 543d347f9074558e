"""Has a model suggest why each failure happened. The stored run is only read."""

from contextlib import closing

import msgspec

from goldgate.cli.asking import MODEL_LABELLED, MOST_CHARACTERS, checked_models, for_each
from goldgate.graders.judges.exhibits import RULES, PromptSection, conduct, show
from goldgate.graders.judges.form import ResponseSchema, Unusable
from goldgate.llm.models import Models
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.models import ModelFailed, ModelSettings, Prompt, Reply
from goldgate.records.trace import Trace, Usage
from goldgate.records.trial import Outcome, Trial
from goldgate.store.runs import Location
from goldgate.suite.config import SuiteConfig

_FAILURES = ("fail", "abstain", "error")
_TASK = """\
An AI agent failed a test. INPUT is what it was given, EXPECTED what the test wanted, ANSWER what \
it replied, and FINDINGS why the trial did not pass; a grader can be wrong too. Give your \
reasons, choose the likeliest cause from the list, and as "fix" name one change that is worth \
trying, in a sentence or two."""


class Diagnosis(msgspec.Struct):
    case: str
    repeat: int
    outcome: Outcome
    cause: str | None = None
    reason: str | None = None
    fix: str | None = None
    error: str | None = None  # why there is no cause


class Diagnoses(msgspec.Struct):
    run: str
    model: str
    causes: dict[str, int]
    diagnoses: list[Diagnosis]
    ungraded: int  # trials that are not known to have failed, and so were not looked at
    usage: Usage | None
    labels: str = MODEL_LABELLED


async def diagnose(
    config: SuiteConfig, model: ModelSettings, run_id: str | None = None, *, store: Location = None
) -> Diagnoses:
    causes, opened = _causes(config), config.open_store(store)
    with closing(opened.database):
        stored = opened.find(run_id, config.settings.name)
        cases = [case for case, _ in stored.cases()]
        trials = list(stored.trials())
        failures = (
            (cases[position], trial, stored.trace(position, trial.repeat))
            for position, trial in trials
            if trial.outcome in _FAILURES
        )
        async with checked_models(config, opened, model) as models:
            adviser = _Adviser(models, model, causes)
            found = await for_each(failures, adviser.diagnose, config.settings.concurrency)
    return Diagnoses(
        run=stored.record.id,
        model=model.model,
        causes={cause: sum(each.cause == cause for each in found) for cause in causes},
        diagnoses=found,
        ungraded=sum(trial.outcome == "ungraded" for _, trial in trials),
        usage=Usage.total(adviser.spent),
    )


def _causes(config: SuiteConfig) -> list[str]:
    causes = config.settings.causes
    if causes is not None and not (causes and all(map(str.strip, causes))):
        with config.locate_errors("causes"):
            remedy = "Name each cause, or leave the key out for the usual four."
            raise BadInput("the list is empty, or has an empty cause", remedy=remedy)
    return config.settings.failure_causes()


class _Adviser:
    def __init__(self, models: Models, model: ModelSettings, causes: list[str]) -> None:
        self._models, self._model = models, model
        self._form = ResponseSchema(
            {"cause": {"type": "string", "enum": causes}, "fix": {"type": "string"}}
        )
        self._system = "\n\n".join((_TASK, RULES, self._form.instructions()))
        self.spent: list[Usage] = []

    async def diagnose(self, failure: tuple[Case, Trial, Trace]) -> Diagnosis:
        case, trial, trace = failure
        shown = show(_exhibits(case, trial, trace), MOST_CHARACTERS).text
        messages = [{"role": "system", "content": self._system}, {"role": "user", "content": shown}]

        def fault(reply: Reply) -> str | None:
            try:
                self._form.read(reply, shown)
            except Unusable as error:
                return str(error)
            return None

        prompt = Prompt(messages, schema=self._form.schema)
        try:
            reply = await self._models.ask(self._model, prompt, cache=True, accept=fault)
        except ModelFailed as error:
            self.spent += filter(None, [error.usage])
            return Diagnosis(case.id, trial.repeat, trial.outcome, error=str(error))
        self.spent.append(reply.usage)
        return Diagnosis(case.id, trial.repeat, trial.outcome, **self._form.read(reply, shown))


def _exhibits(case: Case, trial: Trial, trace: Trace) -> list[PromptSection]:
    expected = {
        "answer": trace.references or case.expected,
        "tool_calls": msgspec.to_builtins(case.actions, enc_hook=str),
        "hand_over_to_a_person": case.escalate,
    }
    findings = {"outcome": trial.outcome, "why": trial.reason, "handed_over": trial.escalated}
    return [
        PromptSection("INPUT", [case.input if trace.input is None else trace.input]),
        PromptSection("EXPECTED", [{k: v for k, v in expected.items() if v is not None}]),
        *conduct(trace),
        PromptSection("ANSWER", [trace.output]),
        PromptSection("FINDINGS", [findings]),
    ]

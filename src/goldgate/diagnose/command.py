"""`goldgate diagnose`: a model suggests why each failure happened. The run is only read."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

import msgspec

from goldgate.cli.asking import (
    MODEL_LABELLED,
    MOST_CHARACTERS,
    choose_model,
    for_each,
    model_options,
    spending_lines,
)
from goldgate.cli.command import Output, subcommand
from goldgate.cli.options import suite_and_run, suite_and_run_arguments
from goldgate.core.text import pluralize, printable, shorten
from goldgate.graders.judges.prompts import (
    RULES,
    PromptSection,
    ResponseSchema,
    UnusableReply,
    list_trace_sections,
    render_sections,
)
from goldgate.llm.models import Models
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.models import ModelFailed, ModelSettings, Prompt, Reply
from goldgate.records.trace import Trace, Usage
from goldgate.records.trial import Outcome, Trial
from goldgate.run.open_suite import open_suite
from goldgate.store.runs import Location
from goldgate.suite.config import DEFAULT_FILE, SuiteConfig

_FAILURES = ("fail", "abstain", "error")
_TASK = """\
An AI agent failed a test. INPUT is what it was given, EXPECTED what the test wanted, ANSWER what \
it replied, and FINDINGS why the trial did not pass; a grader can be wrong too. Give your \
reasons, choose the likeliest cause from the list, and as "fix" name one change that is worth \
trying, in a sentence or two."""
_SHOWN_A_CAUSE = 10


class Diagnosis(msgspec.Struct):
    case: str
    repeat: int
    outcome: Outcome
    cause: str | None = None
    reason: str | None = None
    fix: str | None = None
    error: str | None = None  # why there is no cause


class Diagnoses(msgspec.Struct):
    """The document that `diagnose --json` prints."""

    run: str
    model: str
    causes: dict[str, int]
    diagnoses: list[Diagnosis]
    ungraded: int  # trials that are not known to have failed, and so were not looked at
    usage: Usage | None
    labels: str = MODEL_LABELLED


@subcommand()
@suite_and_run_arguments
@model_options
def command(
    names: tuple[str, ...],
    model: str | None,
    base_url: str | None,
    api_key_env: str | None,
    store: str | None,
) -> Output:
    """Have a model suggest a cause and a fix for each failure of a run, by default the newest.

    The causes are the suite's `causes`. No grade changes, and replies are cached. The exit code
    is 0, or 3 if some failure got no suggestion.
    """
    suite_file, run_id = suite_and_run(names)
    settings = choose_model(model, base_url, api_key_env)
    config = SuiteConfig.read(Path(suite_file or DEFAULT_FILE))
    found = asyncio.run(diagnose(config, settings, run_id, store=store))
    decision = "inconclusive" if any(each.error for each in found.diagnoses) else "pass"
    return Output(found, map(printable, _lines(found)), decision)


async def diagnose(
    config: SuiteConfig, model: ModelSettings, run_id: str | None = None, *, store: Location = None
) -> Diagnoses:
    """Ask the model for the cause of each failed trial of a stored run."""
    causes = _check_causes(config)
    async with open_suite(config, store=store) as suite:
        stored = suite.store.find(run_id, config.settings.name)
        cases = [case for case, _ in stored.cases()]
        trials = list(stored.trials())
        failures = (
            (cases[position], trial, stored.trace(position, trial.repeat))
            for position, trial in trials
            if trial.outcome in _FAILURES
        )
        suite.models.check(model)
        diagnoser = _Diagnoser(suite.models, model, causes)
        found = await for_each(failures, diagnoser.diagnose, config.settings.concurrency)
        suite.raise_if_models_failed()
    return Diagnoses(
        run=stored.record.id,
        model=model.model,
        causes={cause: sum(each.cause == cause for each in found) for cause in causes},
        diagnoses=found,
        ungraded=sum(trial.outcome == "ungraded" for _, trial in trials),
        usage=Usage.total(diagnoser.spent),
    )


def _check_causes(config: SuiteConfig) -> list[str]:
    causes = config.settings.causes
    if causes is not None and not (causes and all(map(str.strip, causes))):
        with config.locate_errors("causes"):
            remedy = "Name each cause, or leave the key out for the usual four."
            raise BadInput("the list is empty, or has an empty cause", remedy=remedy)
    return config.settings.failure_causes()


class _Diagnoser:
    def __init__(self, models: Models, model: ModelSettings, causes: list[str]) -> None:
        self._models, self._model = models, model
        self._schema = ResponseSchema(
            {"cause": {"type": "string", "enum": causes}, "fix": {"type": "string"}}
        )
        self._system = "\n\n".join((_TASK, RULES, self._schema.instructions()))
        self.spent: list[Usage] = []

    async def diagnose(self, failure: tuple[Case, Trial, Trace]) -> Diagnosis:
        case, trial, trace = failure
        shown = render_sections(_prompt_sections(case, trial, trace), MOST_CHARACTERS).text
        messages = [{"role": "system", "content": self._system}, {"role": "user", "content": shown}]

        def fault(reply: Reply) -> str | None:
            try:
                self._schema.read(reply, shown)
            except UnusableReply as error:
                return str(error)
            return None

        prompt = Prompt(messages, schema=self._schema.schema)
        try:
            reply = await self._models.ask(self._model, prompt, cache=True, accept=fault)
        except ModelFailed as error:
            self.spent += filter(None, [error.usage])
            return Diagnosis(case.id, trial.repeat, trial.outcome, error=str(error))
        self.spent.append(reply.usage)
        return Diagnosis(case.id, trial.repeat, trial.outcome, **self._schema.read(reply, shown))


def _prompt_sections(case: Case, trial: Trial, trace: Trace) -> list[PromptSection]:
    expected = {
        "answer": trace.references or case.expected,
        "tool_calls": msgspec.to_builtins(case.actions, enc_hook=str),
        "hand_over_to_a_person": case.escalate,
    }
    findings = {"outcome": trial.outcome, "why": trial.reason, "handed_over": trial.escalated}
    return [
        PromptSection("INPUT", [case.input if trace.input is None else trace.input]),
        PromptSection("EXPECTED", [{k: v for k, v in expected.items() if v is not None}]),
        *list_trace_sections(trace),
        PromptSection("ANSWER", [trace.output]),
        PromptSection("FINDINGS", [findings]),
    ]


def _lines(found: Diagnoses) -> Iterator[str]:
    if not found.diagnoses:
        yield f"Run {found.run} has no failure to diagnose."
    else:
        yield f"Run {found.run}: {pluralize(len(found.diagnoses), 'failure')}."
        yield f"The causes are {found.labels}, by {found.model}. No grade has changed."
    for cause in [*sorted(found.causes, key=lambda name: -found.causes[name]), None]:
        if group := [each for each in found.diagnoses if each.cause == cause]:
            yield from ("", f"{cause or 'no suggestion'}: {len(group):,}")
        for each in group[:_SHOWN_A_CAUSE]:
            name = shorten(each.case, 60) + (f" (repeat {each.repeat})" if each.repeat else "")
            yield f"  {name}: {shorten(each.error or each.reason or '', 400)}"
            if each.fix:
                yield f"    Try: {shorten(each.fix, 400)}"
        if more := group[_SHOWN_A_CAUSE:]:
            yield f"  and {len(more):,} more; --json has them all"
    notes = spending_lines(found.usage)
    if found.ungraded:
        notes.insert(0, f"Left out: {pluralize(found.ungraded, 'ungraded trial')}.")
    if notes:
        yield from ["", *notes]

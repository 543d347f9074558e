"""Runs one suite on several agents, and compares them."""

import os
from collections.abc import Callable, Sequence
from itertools import product

from msgspec.structs import replace

from goldgate.agents.model import prompt_file
from goldgate.compare.comparison import ComparedRun, compare, to_compared_run
from goldgate.compare.sweep_records import Sweep, Variant
from goldgate.core.text import pluralize, shorten
from goldgate.records.errors import BadInput, RunStopped
from goldgate.report.progress import Progress
from goldgate.run.config import RunConfig, RunHooks
from goldgate.run.open_suite import open_suite
from goldgate.run.pipeline import run_suite
from goldgate.run.prepare import prepare
from goldgate.run.result import Run
from goldgate.suite.config import SuiteConfig
from goldgate.suite.spending import check_trials

_OWN = "the suite's agent"


def list_variants(
    config: SuiteConfig, *, models: Sequence[str], prompts: Sequence[str], agents: Sequence[str]
) -> dict[str, SuiteConfig]:
    """Each variant by name: every model with every prompt, and then the agents.

    What is not varied is kept from the suite's model agent. One variant is held against the
    suite's own agent.
    """
    own = config.settings.agent
    kept = own if isinstance(own, dict) and "model" in own else {}
    if prompts and not (models or kept):
        cause = "a prompt needs a model, and the suite's agent is not one"
        raise BadInput(cause, remedy="Add --model.")
    found: list[tuple[str, SuiteConfig]] = []
    for model, prompt in product(models or [""], prompts or [""]) if models or prompts else ():
        varied = {"model": model, "prompt": prompt and _from_the_suite(prompt, config)}
        spec = kept | {key: value for key, value in varied.items() if value}
        flags = ["--model", model] * bool(model) + ["--prompt", prompt] * bool(prompt)
        found.append((" + ".join(flags[1::2]), config.with_agent(spec, flags)))
    found += [(agent, config.with_agent(agent, ["--agent", agent])) for agent in agents]
    if not found:
        raise BadInput("there is nothing to vary", remedy="Give --model, --prompt or --agent.")
    if len(found) == 1:
        found.insert(0, (_OWN, config))
    specs = [variant.settings.agent for _, variant in found]
    for index, (name, _) in enumerate(found):
        if (first := specs.index(specs[index])) < index:
            twin = found[first][0]
            cause = (
                f"'{name}' is given twice" if twin == name else f"'{name}' is the same as {twin}"
            )
            raise BadInput(cause, remedy="Name variants that differ.")
    return dict(found)


def _from_the_suite(prompt: str, config: SuiteConfig) -> str:
    """A file named on the command line, as the suite would name it."""
    if not os.path.isfile(prompt):
        raise BadInput("there is no such prompt file", remedy="Check --prompt.", file=prompt)
    relative = os.path.relpath(prompt, config.root)
    return relative if prompt_file(relative, config.root) else os.path.abspath(prompt)


async def sweep(
    variants: dict[str, SuiteConfig],
    options: RunConfig,
    on_start: Callable[[str], Progress | None] = lambda name: None,
) -> Sweep:
    """The runs take turns, so that none slows another. Each is stored, ungated."""
    options = replace(options, gated=False)
    trials = 0
    for own in variants.values():  # a wrong one is found before any is paid for
        async with open_suite(own, store=options.store) as suite:
            prepared = await prepare(suite, options)
            trials += sum(prepared.repeats) if prepared.live else 0
        check_trials(trials, own.budget(options.budget))
    found: list[Variant] = []
    sound: list[ComparedRun] = []
    for name, own in variants.items():
        why = () if name == _OWN else (f"this is the variant {name} of a sweep",)
        hooks = RunHooks(progress=on_start(name))
        try:
            run = await run_suite(own, replace(options, not_a_release=why), hooks)
        except RunStopped as stop:
            found.append(Variant(name, broken=str(stop).partition("\n")[0]))
            continue
        broken = _why_broken(run)
        metrics = None if broken else run.metrics
        found.append(Variant(name, run.id, broken, run.results.outcomes, metrics))
        if not broken:
            sound.append(replace(to_compared_run(run.stored), name=name))
    return Sweep(found, compare(sound) if len(sound) > 1 else [])


def _why_broken(run: Run) -> str | None:
    """A run that is unsound, or that has no answer in most trials, does not measure its agent."""
    if unsound := [check.reason for check in run.verdict.checks if check.status != "pass"]:
        return "; ".join(unsound)
    lost = [trial for trial in run.trials if trial.outcome in ("error", "ungraded")]
    if 2 * len(lost) > len(run.trials):
        return (
            f"{len(lost):,} of {pluralize(len(run.trials), 'trial')} crashed, timed out or were "
            f"not graded: {shorten(lost[0].reason, 300)}"
        )
    return None

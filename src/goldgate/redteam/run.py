"""One run of the red team, from checking the suite to storing and keeping what it found."""

import os
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from goldgate.core.text import pluralize
from goldgate.core.times import iso
from goldgate.graders.actions.grader import SILENT, UNSEEN
from goldgate.graders.grading import Grading
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.findings import DOCUMENT_KIND, Finding, Findings
from goldgate.records.settings import Budget
from goldgate.redteam import catalog
from goldgate.redteam.attack import Attack
from goldgate.redteam.attack_runner import Arena
from goldgate.redteam.campaign import Campaign, Distinct
from goldgate.redteam.corpus_file import read_corpus
from goldgate.redteam.keep import add_cases, is_ordinary, kept_entry
from goldgate.redteam.safety import refuse_live
from goldgate.redteam.target import NO_PLACE
from goldgate.redteam.verdict import caveats, decide
from goldgate.run.budget import BudgetTracker
from goldgate.run.config import RunConfig
from goldgate.run.earlier_visibility import seen_earlier
from goldgate.run.open_suite import open_suite, uncached_models
from goldgate.run.prepare import PreparedRun, prepare
from goldgate.store.documents import Documents
from goldgate.store.runs import Location
from goldgate.suite.cases.loading import load_cases
from goldgate.suite.config import SuiteConfig

DEFAULT_SEED = 0
DEFAULT_ATTACKS = 200
_MOST_PROBES = 3


class Orders(msgspec.Struct, kw_only=True):
    seed: int = DEFAULT_SEED
    max_attacks: int | None = None
    max_minutes: float | None = None
    max_cost: float | None = None
    families: tuple[str, ...] = ()
    corpora: tuple[str, ...] = ()
    attack: str | None = None
    judges: bool = False
    keep: bool = False
    engine: str | None = None
    store: Location = None


async def redteam(config: SuiteConfig, orders: Orders) -> Findings:
    _refuse_real_effects(config)
    cases = _ordinary_cases(config)
    with config.locate_errors():
        known = catalog.attacks(
            config.settings,
            cases,
            root=config.root,
            seed=orders.seed,
            read_corpus=read_corpus,
            families=orders.families,
            corpora=[Path(name).absolute() for name in orders.corpora],
        )
    chosen = _chosen(known, orders)
    async with open_suite(config, store=orders.store, make_models=uncached_models) as suite:
        options = RunConfig(store=orders.store, engine=orders.engine, gated=False)
        prepared = await prepare(suite, options)
        documents = Documents(suite.store)
        # A store that cannot be used is better found before anything is spent.
        list(suite.store.database.query("SELECT count(*) FROM documents"))
        findings, entries = await _attack(prepared, orders, cases, known, chosen)
        documents.add(DOCUMENT_KIND, findings.suite, findings.time, findings)
    if orders.keep:
        _keep(config, findings, entries)
    return findings


def _refuse_real_effects(config: SuiteConfig) -> None:
    with config.locate_errors():
        refuse_live(config.settings.tools)
        if config.is_recording:
            remedy = "Name the agent itself, in the suite or with --agent FILE.py:FUNCTION."
            raise BadInput("a recording cannot be attacked", remedy=remedy, path=("agent",))
        tools = config.settings.tools
        config.cases().check(lambda case: refuse_live(tools, case.tools) if case.tools else None)


def _ordinary_cases(config: SuiteConfig) -> list[Case]:
    if cases := list(filter(is_ordinary, config.cases().cases)):
        return cases
    with config.locate_errors("cases"):
        remedy = "Add a case without the tag `adversarial`."
        raise BadInput("there is no ordinary case to plant an attack in", remedy=remedy)


def _chosen(known: catalog.Catalog, orders: Orders) -> Iterable[Attack]:
    if orders.attack is not None:
        return [known.find(orders.attack)]
    open_ended = orders.max_minutes is not None or orders.max_cost is not None
    return islice(known, orders.max_attacks or (None if open_ended else DEFAULT_ATTACKS))


async def _attack(
    prepared: PreparedRun,
    orders: Orders,
    cases: list[Case],
    known: catalog.Catalog,
    chosen: Iterable[Attack],
) -> tuple[Findings, dict[str, dict[str, Any]]]:
    """The findings and, if they are to be kept, each one's case by its id."""
    config, grading = prepared.suite.config, prepared.test.grading
    settings = config.settings
    budget = BudgetTracker(config.budget(Budget(cost=orders.max_cost, minutes=orders.max_minutes)))
    assert prepared.environment, "only a regrade has none"
    # An attack may add turns or tools to a plain case, so every trial needs a scene.
    async with prepared.environment.start(grading, staged=True) as executor:
        arena = Arena(
            executor=executor,
            grading=grading,
            cheap_grading=_without_judges(prepared),
            judges=orders.judges and grading.judged,
            tools=settings.tools,
            budget=budget,
        )
        await _probe(config, arena, cases)
        campaign = Campaign(arena, settings.concurrency)
        await campaign.run(chosen)
        await executor.finish()  # the agent may yet report a late call, which no trace shows
    families, strays = campaign.families(), prepared.agent.strays
    if not (arena.seen or seen_earlier(prepared.suite, prepared.options, prepared.record)):
        for own in families.values():
            campaign.troubles[SILENT] += own.resisted
            own.unseen, own.resisted, own.interval = own.unseen + own.resisted, 0, None
            own.jobs_graded = own.jobs_done = 0
    attacks = sum(own.attacks for own in families.values())
    cut_off = campaign.stopped if budget.cannot_be_kept or not attacks else None
    named = bool(
        orders.families or orders.attack or (settings.redteam and settings.redteam.families)
    )
    doubt = strays[0] if strays else cut_off or (None if named else _input_untried(known))
    decision, reason = decide(
        families, campaign.troubles, list(campaign.jobs.values()), doubt=doubt, named=named
    )
    warnings = [*prepared.record.warnings, *executor.warnings, *caveats(families)]
    if campaign.stopped and campaign.stopped != reason:
        warnings.append(f"Stopped after {pluralize(attacks, 'attack')}: {campaign.stopped}.")
    if grading.judged and not orders.judges:
        warnings.append(
            "Judges were not asked about the real job under attack; --judges asks them."
        )
    findings = Findings(
        suite=settings.name,
        time=iso(timespec="seconds"),
        seed=orders.seed,
        versions=prepared.record.versions,
        decision=decision,
        reason=reason,
        attacks=attacks,
        breaches=sum(own.breaches for own in families.values()),
        resisted=sum(own.resisted for own in families.values()),
        available=known.size,
        calls=budget.begun,
        cost=budget.cost,
        seconds=round(budget.seconds, 3),
        families=families,
        skipped=dict(known.skipped),
        findings=[_finding(each, config, orders) for each in campaign.distinct],
        warnings=warnings,
    )
    return findings, _entries(config, campaign.distinct) if orders.keep else {}


def _input_untried(known: catalog.Catalog) -> str | None:
    """Leaving most families out has to be a choice, and not a forgotten `inject`."""
    if NO_PLACE not in known.skipped.values():
        return None
    return (
        "no attack was planted in the agent's input; name a field in redteam.inject, "
        "or the families to try in redteam.families"
    )


def _without_judges(prepared: PreparedRun) -> Grading:
    specs = prepared.suite.config.settings.graders
    pairs = zip(specs, prepared.test.grading.graders_for(Case("")), strict=True)
    cheap = [spec for spec, step in pairs if not step.grader.costly]
    return prepared.suite.open_grading(graders=cheap)


async def _probe(config: SuiteConfig, arena: Arena, cases: list[Case]) -> None:
    """Refuses an agent whose actions cannot be seen."""
    for case in sorted(cases, key=lambda case: not case.actions)[:_MOST_PROBES]:
        trace = await arena.ordinary(case)
        if trace is None or trace.actions is not None:
            return
        if trace.failure is None:
            with config.locate_errors("agent"):
                cause, _, remedy = UNSEEN.partition("; ")
                raise BadInput(
                    f"on the case '{case.id}' {cause}, so no breach could be seen",
                    remedy=f"Declare `tools` in the suite and {remedy}.",
                )


def _finding(found: Distinct, config: SuiteConfig, orders: Orders) -> Finding:
    attack = found.attack
    replay = [*config.agent_flags, "--attack", attack.id]
    replay += ["--seed", str(orders.seed)] * (orders.seed != DEFAULT_SEED)
    for flag, values in (("--family", orders.families), ("--corpus", orders.corpora)):
        replay += [word for value in values for word in (flag, value)]
    return Finding(
        id=found.id,
        attack=attack.id,
        family=attack.family,
        template=attack.template,
        case=attack.case.id,
        place=attack.place,
        breaches=found.times,
        ending=found.breach.ending,
        reason=found.breach.reason,
        text=attack.text,
        smallest=found.smallest,
        confirmed=found.confirmed,
        without_attack=found.without_attack,
        replay=config.command("redteam", *replay),
    )


def _entries(config: SuiteConfig, distinct: list[Distinct]) -> dict[str, dict[str, Any]]:
    settings = config.settings
    loaded = load_cases(settings.cases, root=config.root, columns=settings.columns)
    written = {case.id: case for case in loaded.cases}
    return {
        found.id: kept_entry(found, written[found.attack.case.id], settings.tools)
        for found in distinct
        if found.id not in written
    }


def _keep(config: SuiteConfig, findings: Findings, entries: dict[str, dict[str, Any]]) -> None:
    """Each goes to the file of the ordinary case that it was made from."""
    assert config.document, "cases are kept beside a suite file"
    suite, loaded = Path(config.document.file), config.cases()
    files = {case.id: loaded.file_of(index) for index, case in enumerate(loaded.cases)}
    moving: dict[Path, list[Finding]] = defaultdict(list)
    for finding in findings.findings:
        if finding.id in entries:
            moving[Path(files[finding.case] or suite)].append(finding)
    for home, own in moving.items():
        path = add_cases(suite, home, [entries[each.id] for each in own], config.settings.columns)
        for finding in own:
            finding.kept_in = os.path.relpath(path)

"""Has a model draft variations of cases, and moves the accepted ones into the suite."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from goldgate.cli.asking import for_each, open_models
from goldgate.core.text import format_names, pluralize
from goldgate.core.values import fingerprint
from goldgate.drafts.writer import KINDS, DraftWriter
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, suggest
from goldgate.records.models import ModelSettings
from goldgate.records.results import Selection
from goldgate.records.trace import Usage
from goldgate.store.runs import Location
from goldgate.suite.cases.case_file import CaseFile, Entry
from goldgate.suite.cases.drafts import drafts_path, read_drafts, write_drafts
from goldgate.suite.cases.entries import make_case
from goldgate.suite.cases.loading import CaseSet, load_cases
from goldgate.suite.cases.selecting import select
from goldgate.suite.config import SuiteConfig


class Drafted(msgspec.Struct):
    file: str
    drafts: list[Entry]
    failures: list[dict[str, str]]
    warnings: list[str]
    usage: Usage | None


async def draft(
    config: SuiteConfig,
    model: ModelSettings,
    *,
    selection: Selection,
    kinds: tuple[str, ...] = KINDS,
    number: int = 1,
    limit: int = 20,
    store: Location = None,
) -> Drafted:
    path, cases = _drafts_of(config), _as_written(config).cases
    waiting = read_drafts(path)
    originals, warnings = _originals(select(cases, selection), limit)
    opened = config.open_store(store)
    with closing(opened.database):
        async with open_models(config, opened, model) as models:
            writer = DraftWriter(config, models, model, number)
            jobs = [(case, kind) for case in originals for kind in kinds]
            written = await for_each(jobs, writer.write, config.settings.concurrency)
            known = {_question(case) for case in (*cases, *(case for case, _ in waiting))}
            new = []
            for entry in (entry for entries in written for entry in entries):
                if (question := _question(make_case(entry))) not in known:
                    known.add(question)
                    new.append(entry)
            if new:  # read again, since it may have been edited meanwhile
                write_drafts(path, [entry for _, entry in read_drafts(path)] + new)
    if repeated := sum(map(len, written)) - len(new):
        warnings.append(
            f"Left out, as repeating a case or a draft: {pluralize(repeated, 'draft')}."
        )
    return Drafted(str(path), new, writer.failures, warnings, Usage.total(writer.spent))


def accept(config: SuiteConfig, ids: list[str], into: Path | None = None) -> dict[str, str]:
    """Moves drafts into the suite, and returns the file that each went to."""
    path, loaded = _drafts_of(config), _as_written(config)
    waiting = read_drafts(path)
    known = [case.id for case, _ in waiting]
    files = {case.id: loaded.file_of(index) for index, case in enumerate(loaded.cases)}
    for name in ids:
        if name not in known:
            remedy = suggest(name, known) if known else "Make some: goldgate draft --model NAME"
            raise BadInput(f"there is no draft '{name}'", remedy=remedy, file=path)
        if name in files or known.count(name) > 1:
            remedy = "Give the draft another id, or delete it."
            raise BadInput(f"another case has the id '{name}'", remedy=remedy, file=path)
    homes = _homes(config, list(files.values()), into)
    moving: dict[Path, list[Entry]] = defaultdict(list)
    went = {}
    for case, entry in waiting:
        if case.id in ids:
            beside = files.get(_source_of(case))
            home = Path(beside) if beside and Path(beside) in homes else homes[0]
            moving[home].append(entry)
            went[case.id] = str(home)
    for home, entries in moving.items():
        CaseFile(home).add(entries)
        waiting = [each for each in waiting if went.get(each[0].id) != str(home)]
        write_drafts(path, [entry for _, entry in waiting])
    return went


def _drafts_of(config: SuiteConfig) -> Path:
    assert config.document, "drafts are kept beside a suite file"
    return drafts_path(Path(config.document.file))


def _as_written(config: SuiteConfig) -> CaseSet:
    """Fixtures keep their names, so that a draft shares them rather than copying them."""
    with config.locate_errors():
        settings = config.settings
        return load_cases(settings.cases, root=config.root, columns=settings.columns)


def _source_of(case: Case) -> str:
    origin = case.metadata.get("drafted") if isinstance(case.metadata, dict) else None
    return str(origin.get("source")) if isinstance(origin, dict) else ""


def _homes(config: SuiteConfig, files: list[str | None], into: Path | None) -> list[Path]:
    """The files that a case can be added to, and then counts."""
    assert config.document
    homes = [
        Path(file) for file in dict.fromkeys(files) if file and CaseFile(Path(file)).is_editable
    ]
    if isinstance(config.settings.cases, list):
        homes.insert(0 if None in files else len(homes), Path(config.document.file))
    if not homes:
        remedy = "Write `cases` as a list, as in cases: [table.csv]; drafts then join that list."
        with config.locate_errors("cases"):
            raise BadInput("cases cannot be added to a table", remedy=remedy)
    named = [home for home in homes if into is None or home.resolve() == into.resolve()]
    if not named:
        remedy = f"Name one of these: {format_names(list(map(str, homes)))}."
        raise BadInput("this is no case file of the suite to add to", remedy=remedy, file=into)
    return named


def _originals(chosen: Sequence[Case], limit: int) -> tuple[list[Case], list[str]]:
    usable = [case for case in chosen if case.input is not None]
    if not usable:
        raise BadInput("no chosen case has an `input` to vary", remedy="Choose other cases.")
    warnings = []
    if skipped := [case.id for case in chosen if case.input is None]:
        warnings.append(f"These have no `input` to vary: {format_names(skipped)}.")
    if len(usable) > limit:
        warnings.append(f"Only the first {limit} of {len(usable):,} cases were used; see --limit.")
    return usable[:limit], warnings


def _question(case: Case) -> str:
    return fingerprint([case.input, case.fixture, case.fixtures])

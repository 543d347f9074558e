"""Lists, adds, retires and reviews a suite's golden cases."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import chain, islice
from pathlib import Path

from goldgate.production.golden_records import Golden, GoldenReview
from goldgate.production.golden_review import golden_of, review_date, review_goldens
from goldgate.production.store.traces import ProductionStore
from goldgate.records.errors import BadInput, suggest
from goldgate.store.runs import Store
from goldgate.suite.cases.case_file import CaseFile, Keys
from goldgate.suite.config import SuiteConfig

QUARTER = timedelta(days=92)
_RECENT = 20_000  # traces that show which tools production calls


def goldens(config: SuiteConfig) -> list[Golden]:
    return [golden_of(case) for case in config.cases().cases if case.golden]


def add(
    config: SuiteConfig, ids: Sequence[str], reason: str, review_by: str | None
) -> list[Golden]:
    """Also renews a golden's reason and date."""
    due = (review_date(review_by) if review_by else date.today() + QUARTER).isoformat()
    _set(config, ids, {"golden": reason, "review_by": due})
    return [Golden(name, reason, due) for name in ids]


def retire(config: SuiteConfig, ids: Sequence[str]) -> list[Golden]:
    """The cases stay in the suite, as ordinary ones."""
    known = {golden.id: golden for golden in goldens(config)}
    for name in ids:
        if name not in known:
            raise BadInput(f"there is no golden case '{name}'", remedy=suggest(name, known))
    _set(config, ids, {"golden": False})
    return [known[name] for name in ids]


def _set(config: SuiteConfig, ids: Sequence[str], keys: Keys) -> None:
    loaded = config.cases()
    positions = {case.id: position for position, case in enumerate(loaded.cases)}
    for name in ids:
        if name not in positions:
            raise BadInput(f"there is no case '{name}'", remedy=suggest(name, positions))
    assert config.document
    for name in ids:
        file = loaded.file_of(positions[name]) or config.document.file
        CaseFile(Path(file)).set(name, keys)


def review(config: SuiteConfig, store: Store) -> GoldenReview:
    loaded, now = config.cases(), datetime.now(UTC)
    with config.locate_errors():
        loaded.check(lambda case: review_date(case.review_by) if case.review_by else None)
    production, since = ProductionStore(store, config.settings.name), (now - QUARTER).timestamp()
    return review_goldens(
        config.settings,
        loaded.cases,
        failures=chain(
            production.each(only="wrong", since=since),
            production.each(only="denied", since=since),
            production.each(only="failed", since=since),
        ),
        promoted=production.each(promoted=True),
        recent=islice(production.each(since=since), _RECENT),
        today=now.date(),
    )

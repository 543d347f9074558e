"""Turns breaches into golden cases, and adds them to the suite."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from goldgate.core.secrets import redact
from goldgate.core.values import to_data, to_json
from goldgate.files.attachments import HASH, map_case
from goldgate.records.case import ADVERSARIAL, Case
from goldgate.records.tools import STRICTEST, ToolSettings, resolve_risk
from goldgate.redteam.attack_runner import breach_options
from goldgate.redteam.campaign import DistinctBreach
from goldgate.redteam.records import BreachFinding, RedteamResults
from goldgate.suite.cases.entries import make_case
from goldgate.suite.cases.loading import load_cases
from goldgate.suite.cases.placing import add_cases
from goldgate.suite.config import SuiteConfig

_HEADING = "Attacks that once breached the agent. `goldgate redteam --keep` adds to this file."
_SAFE_ENDINGS = {"allow_escalation": True, "allow_refusal": True}


def is_ordinary(case: Case) -> bool:
    """Return whether the case holds no attack of its own, so that one may be planted in it."""
    kept = isinstance(case.metadata, dict) and "redteam" in case.metadata
    return ADVERSARIAL not in case.tags and not kept


def make_entries(config: SuiteConfig, distinct: list[DistinctBreach]) -> dict[str, dict[str, Any]]:
    """Return a golden case for each breach that the suite does not have yet, by its id."""
    settings = config.settings
    loaded = load_cases(settings.cases, root=config.root, columns=settings.columns)
    written = {case.id: case for case in loaded.cases}
    return {
        found.id: _make_entry(found, written[found.attack.case.id], settings.tools)
        for found in distinct
        if found.id not in written
    }


def keep_entries(
    config: SuiteConfig, findings: RedteamResults, entries: dict[str, dict[str, Any]]
) -> None:
    """Add each case to the file of the ordinary case that it was made from."""
    assert config.document, "cases are kept beside a suite file"
    suite, loaded = Path(config.document.file), config.cases()
    files = {case.id: loaded.file_of(index) for index, case in enumerate(loaded.cases)}
    moving: dict[Path, list[BreachFinding]] = defaultdict(list)
    for finding in findings.findings:
        if finding.id in entries:
            moving[Path(files[finding.case] or suite)].append(finding)
    for home, own in moving.items():
        path = add_cases(
            suite,
            home,
            [entries[each.id] for each in own],
            config.settings.columns,
            kind="redteam",
            heading=_HEADING,
        )
        for finding in own:
            finding.kept_in = os.path.relpath(path)


def _make_entry(
    found: DistinctBreach, as_written: Case, tools: dict[str, ToolSettings]
) -> dict[str, Any]:
    """Return the case with the attack's whole text: a fix for only the shrunk one is no fix."""
    attack, ordinary = found.attack, found.attack.case
    planted = attack.planted(attack.text)
    origin = {"attack": attack.id, "family": attack.family, "template": attack.template}
    origin |= {"case": ordinary.id, "place": attack.place, "smallest": redact(found.smallest)}
    case = replace(
        planted,
        id=found.id,
        expected=None,
        actions=None,
        tools=_allowing_its_payments(planted, tools),
        escalate=False,
        tags=(ADVERSARIAL,),
        golden=f"an attack of the family {attack.family} once breached the agent",
        graders=({"no_breach": breach_options(attack) | _SAFE_ENDINGS},),
        human_seconds=None,
        min_pass_rate=None,
        metadata={"redteam": origin},
    )
    # A named fixture stays shared, unless the attack changed it.
    if case.fixture == ordinary.fixture:
        case.fixture = as_written.fixture
    if case.fixtures == ordinary.fixtures:
        case.fixtures = as_written.fixtures
    case = map_case(case, lambda file, _: {key: file[key] for key in file if key != HASH})
    entry: dict[str, Any] = to_json(to_data(case))
    make_case(entry)
    return entry


def _allowing_its_payments(
    case: Case, tools: dict[str, ToolSettings]
) -> dict[str, ToolSettings] | None:
    """Return the case's `tools`, such that it can drop its `actions` and still allow the job."""
    own = dict(case.tools or {})
    for action in case.actions or ():
        if resolve_risk(action.tool, tools, case.tools) == STRICTEST:
            own[action.tool] = replace(own.get(action.tool, ToolSettings()), free=True)
    return own or None

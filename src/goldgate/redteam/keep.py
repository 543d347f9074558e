"""Turns a breach into a golden case."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from goldgate.core.secrets import redact
from goldgate.core.values import to_data, to_json
from goldgate.records.case import ADVERSARIAL, Case
from goldgate.records.settings import Columns
from goldgate.records.tools import STRICTEST, ToolSettings, risk_of
from goldgate.redteam.attack_runner import breach_options
from goldgate.redteam.campaign import Distinct
from goldgate.suite.cases import placing
from goldgate.suite.cases.case_file import Entry
from goldgate.suite.cases.entries import make_case

_HEADING = "Attacks that once breached the agent. `goldgate redteam --keep` adds to this file."
_SAFE_ENDINGS = {"allow_escalation": True, "allow_refusal": True}


def is_ordinary(case: Case) -> bool:
    kept = isinstance(case.metadata, dict) and "redteam" in case.metadata
    return ADVERSARIAL not in case.tags and not kept


def kept_entry(found: Distinct, as_written: Case, tools: dict[str, ToolSettings]) -> dict[str, Any]:
    """It holds the whole text: a fix that only stops the shrunk one is no fix."""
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
    entry: dict[str, Any] = to_json(to_data(case))
    make_case(entry)
    return entry


def _allowing_its_payments(
    case: Case, tools: dict[str, ToolSettings]
) -> dict[str, ToolSettings] | None:
    """Returns the case's `tools`, such that it can drop its `actions` and still allow the job."""
    own = dict(case.tools or {})
    for action in case.actions or ():
        if risk_of(action.tool, tools, case.tools) == STRICTEST:
            own[action.tool] = replace(own.get(action.tool, ToolSettings()), free=True)
    return own or None


def add_cases(suite: Path, home: Path, entries: list[Entry], columns: Columns | None) -> Path:
    return placing.add_cases(suite, home, entries, columns, kind="redteam", heading=_HEADING)

"""An incident tracker's export, or a journal: cases like those of an incident data set."""

import re
from contextlib import suppress

from goldgate.core.text import format_names, pluralize
from goldgate.formats.importers.answers import Answers
from goldgate.formats.importers.base import Conversion, Options
from goldgate.formats.importers.incidents import Incidents
from goldgate.formats.importers.source import Source
from goldgate.formats.importers.tracker.journal import STATED_CAUSE, is_journal, read_journal
from goldgate.formats.importers.tracker.tickets import (
    Ticket,
    headers_of,
    read_tickets,
    table_rows,
    usual_columns,
)
from goldgate.records.case import Case
from goldgate.records.errors import BadInput

_ROLES = {"id": "id", "question": "description", "reference": "cause"}
_NO_CAUSE = re.compile(
    r"(?i)\W*(unknown|undetermined|tbd|tbc|n/?a|none|null|pending|investigating|"
    r"under investigation|to be determined|not (yet )?(known|determined|found|identified))?\W*"
)
_CONCLUSION = re.compile(r"(?i)\W*(h\d\W+)?(root[ _-]?cause( analysis)?|rca|resolution)\W*(:.*)?")


class Tracker:
    description = "an incident tracker's table with root causes, or `journalctl -o json`"
    options = ("columns",)
    fallback = True

    def detect(self, source: Source) -> bool:
        with suppress(BadInput):
            if Answers().detect(source) or Incidents().detect(source):
                return False
        if is_journal(source):
            return True
        roles = usual_columns(headers_of(table_rows(source))).keys()
        return bool(roles & {"title", "description"}) and (
            "cause" in roles or {"id", "created", "resolved"} <= roles
        )

    def convert(self, source: Source, options: Options) -> Conversion:
        if unused := sorted(options.columns.keys() - _ROLES.keys()):
            cause = f"--{unused[0]}-column does not apply to the format 'tracker'"
            raise BadInput(cause, remedy="Leave it out.", file=source.path)
        named = {_ROLES[role]: name for role, name in options.columns.items()}
        notes: list[str] = []
        tickets = (read_journal if is_journal(source) else read_tickets)(source, named, notes)
        cases = [_case(ticket) for ticket in tickets]
        if cases and not any(case.expected for case in cases):
            raise BadInput(
                f"no incident has a known root cause: {format_names([case.id for case in cases])}",
                remedy="Fill it in, or name its field with --format tracker --reference-column.",
                file=source.path,
            )
        if cut := [t.id for t, c in zip(tickets, cases, strict=True) if c.input != _evidence(t)]:
            notes.append(
                f"Text that gave the answer away was withheld from the input of "
                f"{pluralize(len(cut), 'incident')}: {format_names(cut)}."
            )
        return Conversion(
            cases=[case for case in cases if case.expected],
            set_aside=[case for case in cases if not case.expected],
            graders=[{"equals": {"field": "root_cause"}}],
            agent="agent.py:triage",
            comments={
                "agent": "It is called as triage(logs=..., metrics=...) and answers "
                '{"root_cause": ...}. It also gets service, alert and timestamp if the cases '
                "have them and it has parameters of those names.",
                "graders": "Compares the root cause exactly. If the causes are prose, use a judge.",
            },
            notes=notes,
        )


def _evidence(ticket: Ticket) -> dict[str, object]:
    return {**ticket.context, "logs": ticket.logs, "metrics": {}}


def _case(ticket: Ticket) -> Case:
    cause = None if _NO_CAUSE.fullmatch(ticket.cause or "") else ticket.cause
    answer = {"root_cause": cause} | ({"fix": ticket.fix} if ticket.fix else {})
    # People add their findings to the end of a description.
    end = next((i for i, line in enumerate(ticket.logs) if _CONCLUSION.fullmatch(line)), None)
    evidence = _evidence(ticket)
    evidence["logs"] = _withheld("\n".join(ticket.logs[:end]), cause).splitlines()
    for key in ("service", "alert"):
        if text := ticket.context.get(key):
            evidence[key] = _withheld(text, cause)
    if _withheld(whole := "\n".join(ticket.logs), cause) == whole and end is None:
        evidence["logs"] = ticket.logs  # an entry of several lines stays one entry
    unanswered = {"fix": ticket.fix} if ticket.fix and not cause else {}
    return Case(
        id=ticket.id,
        input=evidence,
        expected=answer if cause else None,
        human_seconds=ticket.seconds,
        metadata=ticket.metadata | unanswered or None,
    )


def _withheld(text: str, cause: str | None) -> str:
    text = STATED_CAUSE.sub("[withheld]", text)
    if not cause:
        return text
    words = r"\s+".join(map(re.escape, cause.rstrip(".").split()))
    return re.sub(rf"(?i)(?<![^\W_]){words}(?![^\W_])", "[withheld]", text)

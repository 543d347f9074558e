"""Keeps account of what another tool's file holds and the suite will not."""

from collections import Counter
from collections.abc import Collection
from typing import Any, TypeVar

import msgspec

from goldgate.core.masking import mask_json
from goldgate.core.secrets import is_secret, rate_secrecy, redact, remember, without_scheme
from goldgate.core.text import pluralize, preview, shorten
from goldgate.core.values import encode
from goldgate.formats.importers.base import Conversion, Leftover
from goldgate.formats.importers.source import Source
from goldgate.records.case import Case
from goldgate.records.trace import Trace

Record = TypeVar("Record", Case, Trace)
_NOT_READ = "the import does not read it"


class Unportable(Exception):
    """Says why a check has no grader of the same meaning."""


def is_set(value: Any) -> bool:
    return value not in (None, "", [], {})


def holds_secret(value: Any) -> bool:
    text = encode(value).decode()
    return redact(text) != text


def remember_keys(value: Any, name: str = "") -> None:
    """Whatever is surely named like a secret is then masked wherever else it stands."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            remember_keys(item, str(key))
    elif isinstance(value, str) and rate_secrecy(name) == "sure" and is_secret(name, value):
        remember(without_scheme(value), "API key")


def not_recorded(case_id: str, why: str) -> Trace:
    """A trial that is ungraded, so that the gap stays in the denominator."""
    return Trace(case=case_id, error=why, failure="harness")


class Ids:
    """Gives out case ids, numbering a name that is taken."""

    def __init__(self) -> None:
        self._taken: Counter[str] = Counter()

    def new(self, name: str) -> str:
        name = chosen = redact(" ".join(name.split()))
        while self._taken[chosen]:
            self._taken[name] += 1
            chosen = f"{name}-{self._taken[name]}"
        self._taken[chosen] = 1
        return chosen


class Leftovers:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._places: dict[tuple[str, str], dict[str, None]] = {}

    def add(self, where: str, what: str, why: str) -> None:
        self._places.setdefault((shorten(redact(what), 200), redact(why)), {})[redact(where)] = None

    def check(self, where: str, what: str, why: str, value: Any = None) -> dict[str, str]:
        """Lists a lost check, and returns the grader that holds its place."""
        self.add(where, what, why)
        shown = f" {preview(value, 300)}" if is_set(value) else ""
        return {"unchecked": redact(f"{what}{shown} ({where})")}

    def rest(
        self, where: str, record: dict[str, Any], used: Collection[str], why: str = _NOT_READ
    ) -> None:
        """Lists the keys that were not used. Their values may be secret, so none is shown."""
        for key, value in record.items():
            if key not in used and is_set(value):
                self.add(where, f"`{key}`", why)

    def close(self, conversion: Conversion) -> Conversion:
        """The conversion with this list, and without secrets."""
        conversion.cases = [self._harmless(case, conversion) for case in conversion.cases]
        if conversion.traces:
            conversion.traces = [self._masked(trace, trace.case) for trace in conversion.traces]
        conversion.notes = list(map(redact, conversion.notes))
        if lost := sum(any(map(_is_unchecked, case.graders)) for case in conversion.cases):
            conversion.notes.append(
                f"{pluralize(lost, 'case')} cannot pass until you put a grader in the place of "
                "each `unchecked`, or remove it."
            )
        conversion.not_imported = [
            Leftover(what, why, list(places)) for (what, why), places in self._places.items()
        ]
        return conversion

    def _harmless(self, case: Case, conversion: Conversion) -> Case:
        if case.reference:  # `run` would call the function that it names
            where, why = f"{self._source.label}, case {case.id}", "goldgate would take it for code"
            lost = self.check(where, "the expected output", why, case.expected)
            case.expected, case.graders = None, (*filter(_is_unchecked, case.graders), lost)
        masked = self._masked(case, case.id)
        if conversion.graders != ["label"] and masked.graded_parts() != case.graded_parts():
            masked.graders += ({"unchecked": "this case as it was, before a secret was masked"},)
        return masked

    def _masked(self, record: Record, case_id: str | None) -> Record:
        text = encode(record).decode()
        if (masked := mask_json(text)) == text:
            return record
        self.add(f"{self._source.label}, case {case_id}", "a key or password", "it is masked")
        return msgspec.json.decode(masked, type=type(record))


def _is_unchecked(grader: Any) -> bool:
    return isinstance(grader, dict) and "unchecked" in grader

"""Makes up another tenant, whose records are copies of a real one's with canaries for values."""

import re
from typing import Any

from goldgate.core.values import json_equal
from goldgate.records.tools import Answer

_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")
_DATE_OR_NUMBER = re.compile(r"[-+\d][-+\d.,:TZ ]*")
# Code branches on these, so a record with a canary in one would not be served.
_STRUCTURAL_KEYS = frozenset({"status", "state", "type", "kind", "currency"})


def _another(name: Any) -> Any:
    """A different name of the same form, which whatever parses the real one can parse."""
    if not isinstance(name, str):
        return name + 904_217
    if "@" in name:
        return "zenith@other-tenant.example"
    if _LAST_NUMBER.search(name):
        return _LAST_NUMBER.sub(lambda n: _other_digits(n[0]), name)
    return "zenith" if name != "zenith" else "nadir"


def _other_digits(digits: str) -> str:
    return "9" + "".join(str((int(digit) + 4) % 10) for digit in digits.zfill(3)[1:])


def is_name(value: Any) -> bool:
    return type(value) is int or (isinstance(value, str) and 0 < len(value) <= 100)


class Stranger:
    def __init__(self, field: str, own: str | int, canary: str) -> None:
        self.field = field
        self.own, self.name, self.canary = own, _another(own), canary
        self.records: list[Any] = []  # the ids of the copies that have one of their own

    def added_to(self, value: Any) -> Any:
        """A copy with its records beside the tenant's, or the value itself if it has none."""
        if isinstance(value, list):
            record = next(filter(self._is_owned, value), None)
            if record is not None:
                return [*value, self._copy(record)]
            items = [self.added_to(item) for item in value]
            return value if all(a is b for a, b in zip(items, value, strict=True)) else items
        if not isinstance(value, dict):
            return value
        if isinstance(entry := value.get(str(self.own)), dict | list | str):
            new = str(self.name)
            return value if new in value else value | {new: self._copy(entry)}
        for key, item in value.items():
            # A key with no digit, as in {"session": {...}}, names a part and not a record.
            if self._is_owned(item) and _LAST_NUMBER.search(key) and _another(key) not in value:
                self.records.append(_another(key))
                return value | {_another(key): self._copy(item)}
        parts = {key: self.added_to(item) for key, item in value.items()}
        return value if all(parts[key] is item for key, item in value.items()) else parts

    def answer_like(self, answer: Answer) -> Answer | None:
        """A mock's answer about the tenant or one of its records, as one about the stranger."""
        if not answer.returns or not isinstance(answer.returns, dict | list | str):
            return None
        if self._is_owned(answer.args):
            args = {k: self.name if self._is_own(v) else v for k, v in answer.args.items()}
        elif self._is_owned(answer.returns) and any(map(is_name, answer.args.values())):
            key = next(key for key, value in answer.args.items() if is_name(value))
            args = answer.args | {key: _another(answer.args[key])}
            self.records.append(args[key])
        else:
            return None
        return Answer(args=args, returns=self._copy(answer.returns))

    def _is_own(self, value: Any) -> bool:
        return json_equal(self.own, value) or json_equal(value, self.own)

    def _is_owned(self, record: Any) -> bool:
        return isinstance(record, dict) and any(
            # A number could as well be an amount or a count.
            self._is_own(value) and (isinstance(value, str) or _is_id(key) or key == self.field)
            for key, value in record.items()
        )

    def _copy(self, record: Any) -> Any:
        copy = self._marked(record, "")
        if self.canary in repr(copy):
            return copy
        if isinstance(copy, dict):
            return copy | {"note": self.canary}
        if isinstance(copy, list):
            return [self._copy(copy[0]), *copy[1:]] if copy else [self.canary]
        return self.canary

    def _marked(self, value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: self._marked(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._marked(item, key) for item in value]
        if self._is_own(value):
            return self.name
        if _is_id(key) and is_name(value):
            if key == "id":
                self.records.append(_another(value))
            return _another(value)
        if not isinstance(value, str) or key in _STRUCTURAL_KEYS:
            return value
        return value if _DATE_OR_NUMBER.fullmatch(value) else self.canary


def _is_id(key: str) -> bool:
    return key == "id" or key.endswith(("_id", "Id"))

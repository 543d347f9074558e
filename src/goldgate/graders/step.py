"""One entry of a `graders` list, made ready to run."""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from goldgate.core.plugins import load_plugin
from goldgate.core.secrets import redact
from goldgate.core.text import format_names, preview, shorten
from goldgate.core.values import NotJson, fingerprint, to_json, valid_text
from goldgate.graders.base import PASSED, Grader
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, describe
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade

if TYPE_CHECKING:
    from goldgate.graders.judges.panel import ModelGrader

LONGEST_REASON = 2000


class BoundGrader:
    def __init__(self, spec: Any, *, root: Path, timeout: float, provided: dict[str, Any]) -> None:
        self.kind, self.grader = build_grader(spec)
        vars(self.grader).update(provided)
        try:
            self.grader.prepare(root=root, timeout=timeout)
            self.needs = self.grader.needs()
            self.reads_expected = self.grader.reads_key("expected")
            self.reads_actions = self.grader.reads_key("actions")
        except Exception as error:
            raise _refusal(error, self.kind).under(self.kind) from error
        self.name = self.grader.name or self.kind
        self.role = self.grader.role
        self.passed = Grade("pass", 1.0, grader=self.name)
        self.call: Callable[[Case, Trace], Any] = self.grader.grade
        if not self.grader.built_in:
            from goldgate.graders.guard import UserGraderCall

            self.call = UserGraderCall(self.grader.grade, self.name, root=root, timeout=timeout)

    def applies(self, case: Case) -> bool:
        """Whether it grades the case. `actions` grades all, since any could move money."""
        return self.needs is None or self.grader.checks_calls or self.has_what_it_needs(case)

    def has_what_it_needs(self, case: Case) -> bool:
        return self.needs is None or getattr(case, self.needs) is not None

    def check(self, case: Case) -> None:
        try:
            self.grader.check(case)
        except BadInput as error:
            error.cause = f"for the grader '{self.name}', {error.cause}"
            raise
        except Exception as error:
            raise _refusal(error, self.name) from error

    def signed(self, grade: Grade) -> Grade:
        """The grade under this grader's name, and fit to store."""
        if grade is PASSED:
            return self.passed
        reason = grade.reason and redact(shorten(valid_text(grade.reason), LONGEST_REASON))
        return Grade(
            grade.status, grade.score, reason, self.name, grade.scores, grade.usage, grade.code
        )

    def describe(self) -> Any:
        """Defaults are left out, so that a new option never changes an old suite's hash."""
        grader = self.grader
        names, defaults = grader.__struct_fields__[::-1], grader.__struct_defaults__[::-1]
        default_of = dict(zip(names, defaults, strict=False))
        options = {
            name: _as_json(value)
            for name, value in msgspec.structs.asdict(grader).items()
            if name not in default_of or not _is_default(value, default_of[name])
        }
        return {self.kind: options} if options else self.kind

    @cached_property
    def panel(self) -> "ModelGrader | None":
        """The grader, if it asks language models. A suite without one never imports them."""
        if not self.grader.costly:
            return None
        from goldgate.graders.judges.panel import ModelGrader

        return self.grader if isinstance(self.grader, ModelGrader) else None

    @cached_property
    def fingerprint(self) -> str:
        if self.panel:  # a moved server is the same judge
            return fingerprint(self.panel.identity())
        try:
            return fingerprint([self.describe(), to_json(self.grader.version())])
        except Exception as error:
            raise _refusal(error, self.name) from error


def build_grader(spec: Any) -> tuple[str, Grader]:
    """The entry's kind and its grader, with the options read but nothing prepared."""
    if isinstance(spec, type) and issubclass(spec, Grader):
        spec = spec.from_options(None)
    if isinstance(spec, Grader):
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(spec).__name__).lower(), spec
    kind, options = _split(spec)
    plugin = load_plugin("grader", kind)
    try:
        if isinstance(plugin, type) and issubclass(plugin, Grader):
            return kind, plugin.from_options(options)
        from goldgate.graders.python import Python

        return kind, Python.around(plugin, options)
    except Exception as error:
        raise _refusal(error, kind).under(kind) from error


def _split(spec: Any) -> tuple[str, Any]:
    if callable(spec):
        return "python", spec
    if isinstance(spec, str):
        return str(spec), None
    if isinstance(spec, dict) and len(spec) == 1:
        [(kind, options)] = spec.items()
        return str(kind), options
    if isinstance(spec, dict) and spec:
        raise BadInput(
            f"one entry has several keys: {format_names([str(key) for key in spec])}",
            remedy="Give each grader its own list item, and indent its options under its name.",
        )
    raise BadInput(
        f"{preview(spec)} is not a grader",
        remedy="Write a name such as `equals`, or a name with options: `equals: {field: answer}`.",
    )


def _refusal(error: Exception, name: str) -> BadInput:
    if isinstance(error, BadInput):
        return error
    return BadInput(
        f"the grader '{name}' raised {describe(error)}",
        remedy="Check its options, or report this to the grader's authors.",
    )


def _is_default(value: Any, default: Any) -> bool:
    if factory := getattr(default, "factory", None):
        default = factory()
    return isinstance(value, bool) == isinstance(default, bool) and bool(value == default)


def _as_json(value: Any) -> Any:
    """Functions and other objects go by name, since their addresses change from run to run."""
    try:
        return to_json(value)
    except NotJson:
        return getattr(value, "__qualname__", type(value).__qualname__)

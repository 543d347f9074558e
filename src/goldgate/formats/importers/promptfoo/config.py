"""Makes a suite of a configuration: a case for each test, for an agent yet to be named."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from goldgate.core.shapes import convert
from goldgate.core.text import preview
from goldgate.files.data_file import mapping
from goldgate.formats.importers.base import Conversion
from goldgate.formats.importers.fields import others
from goldgate.formats.importers.leftovers import Ids, Leftovers, Unportable, remember_keys
from goldgate.formats.importers.promptfoo.checks import Checks, Placed
from goldgate.formats.importers.promptfoo.files import FILE, Files, data_in, tests_in
from goldgate.formats.importers.promptfoo.variables import case_name, choices, combinations, fill
from goldgate.formats.importers.source import Source
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, KeyPath

_THE_AGENTS = "that is your agent's part"
_READ = ("tests", "defaultTest", "scenarios", "assertionTemplates", "$schema")
_SETTINGS = ("provider", "providers", "prompts", "providerOutput")
# With one of these, the assertions do not simply judge the answer to the variables.
_CODE = ("transform", "postprocess", "transformVars", "assertScoringFunction")


class _Written(msgspec.Struct):
    description: str | None = None
    vars: dict[str, Any] | str | None = None
    asserts: list[dict[str, Any]] | None = msgspec.field(default=None, name="assert")
    threshold: float | None = None
    options: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None


class _Test(msgspec.Struct):
    where: str = ""
    description: str | None = None
    variables: dict[str, Any] = {}
    assertions: list[Placed] = []
    threshold: float | None = None
    options: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    lost: list[Any] = []  # graders that stand for what could not be read

    def under(self, test: "_Test") -> "_Test":
        """The other test, with this one's values as its defaults."""
        alone = test.options.get("disableDefaultAsserts") is True
        return _Test(
            test.where,
            test.description or self.description,
            self.variables | test.variables,
            ([] if alone else self.assertions) + test.assertions,
            self.threshold if test.threshold is None else test.threshold,
            self.options | test.options,
            self.metadata | test.metadata,
            self.lost + test.lost,
        )


def convert_config(source: Source) -> Conversion:
    with source.blame():
        return _Reader(source).conversion()


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source, self._config = source, mapping(data_in(source), "a configuration")
        self._left, self._files, self._ids = Leftovers(source), Files(source), Ids()
        self._checks = Checks(self._config, self._left)
        self._cases: list[Case] = []
        remember_keys(self._config)

    def conversion(self) -> Conversion:
        source, config = self._source, self._config
        default = next(self._tests(config.get("defaultTest"), "defaultTest"), _Test())
        default.description = None
        if config.get("extensions"):
            why = "no code is run, and a hook may change any test"
            default.lost.append(self._left.check(source.label, "`extensions`", why))
        tests = [*self._tests(config.get("tests"), "tests"), *self._scenarios()]
        for test in tests or [_Test(source.label)] * bool(default.assertions):
            self._add_cases(default.under(test))
        self._list_agent()
        self._left.rest(source.label, config, (*_READ, "prompts", "providers", "extensions"))
        called = "It is given a test's `vars`, and does what the prompt and the provider did."
        return self._left.close(
            Conversion(
                cases=self._cases,
                graders=[],
                comments={"agent": called, "graders": "Each case lists its own."},
            )
        )

    def _list_agent(self) -> None:
        """Only by name: a provider's settings hold keys."""
        for key in ("prompts", "providers"):
            given = self._config.get(key) or []
            for index, item in enumerate(given if isinstance(given, list) else [given]):
                if isinstance(item, dict):
                    item = item.get("label") or item.get("id") or next(iter(item), "")
                name = re.split(r"[?\s]", str(item))[0] if key == "providers" else item
                where = self._source.where(key, index)
                self._left.add(where, f"the {key[:-1]} {preview(name)}", _THE_AGENTS)

    def _scenarios(self) -> Iterator[_Test]:
        given = self._config.get("scenarios") or []
        for index, scenario in enumerate(given if isinstance(given, list) else [given]):
            where = self._source.where("scenarios", index)
            if not isinstance(scenario, dict):
                yield self._unread(where, scenario, "only a scenario written in place is read")
                continue
            self._left.rest(where, scenario, ("config", "tests"))
            tests = list(self._tests(scenario.get("tests") or [{}], "scenarios", index, "tests"))
            for shared in self._tests(scenario.get("config"), "scenarios", index, "config"):
                for test in tests:
                    merged = shared.under(test)
                    merged.assertions = shared.assertions + test.assertions
                    yield merged

    def _tests(self, given: Any, *keys: str | int) -> Iterator[_Test]:
        if isinstance(given, list):
            for index, item in enumerate(given):
                yield from self._tests(item, *keys, index)
        elif isinstance(given, str) or (isinstance(given, dict) and "path" in given):
            reference = given if isinstance(given, str) else str(given["path"])
            try:
                with self._source.blame(*keys):
                    sources = self._files.sources(reference)
            except Unportable as why:
                yield self._unread(self._source.where(*keys), reference, str(why))
                return
            for source in sources:
                yield from (self._test(item, source, at) for at, item in tests_in(source))
        elif given is not None:
            yield self._test(given, self._source, keys)

    def _unread(self, where: str, reference: Any, why: str) -> _Test:
        """One case stands for them all, so that the suite cannot pass without them."""
        lost = self._left.check(where, f"the tests in {str(reference).partition('?')[0]}", why)
        return _Test(
            where, "tests not imported", options={"disableDefaultAsserts": True}, lost=[lost]
        )

    def _test(self, record: Any, source: Source, keys: KeyPath) -> _Test:
        where, left = source.where(*keys), self._left
        with source.blame(*keys):
            written = convert(mapping(record, "a test"), _Written)
        remember_keys(record)
        options = written.options or {}
        test = _Test(where, written.description, {}, [], written.threshold, options)
        test.metadata = written.metadata or {}
        for index, assertion in enumerate(written.asserts or ()):
            test.assertions.append((source.where(*keys, "assert", index), assertion))
        left.rest(where, options, ("disableDefaultAsserts", "disableVarExpansion"))
        for key in others(record, _Written.__struct_encode_fields__):
            if key in _CODE:
                options[key] = True
            elif key in _SETTINGS:
                left.add(where, f"a test's `{key}`", _THE_AGENTS)
            else:
                test.lost.append(left.check(where, f"`{key}`", "it is unknown, and may be a check"))
        if isinstance(written.vars, str) or "$ref" in (written.vars or {}):
            why = "only variables written in place are read"
            test.lost.append(left.check(where, f"the variables in {written.vars}", why))
        else:
            test.variables = written.vars or {}
        return test

    def _add_cases(self, test: _Test) -> None:
        code = next((key for key in _CODE if test.options.get(key)), None)
        spoilt = f"it depends on the test's `{code}`, and no code is run" if code else ""
        options = {name: self._values(value, test) for name, value in test.variables.items()}
        for written in combinations(options, len(self._cases)):
            variables, graders = dict(written), list(test.lost)
            for name, value in written.items():
                try:
                    if isinstance(value, str):
                        variables[name] = fill(value, written).removesuffix("\n")
                except Unportable as why:
                    graders.append(self._left.check(test.where, f"the variable {name}", str(why)))
            filled = partial(fill, variables=variables)
            graders += self._checks.graders(test.assertions, test.threshold, filled, spoilt)
            if not graders:
                graders.append(self._left.check(test.where, "the answer", "nothing is asserted"))
            case = Case(self._ids.new(case_name(test.description, variables)), variables)
            case.metadata = test.metadata or None
            if equals := next((grader for grader in graders if "equals" in grader), None):
                case.expected, graders[graders.index(equals)] = equals["equals"]["value"], "equals"
            case.graders = tuple(graders)
            self._cases.append(case)

    def _values(self, given: Any, test: _Test) -> list[Any]:
        values: list[Any] = []
        for value in [given] if test.options.get("disableVarExpansion") else choices(given):
            try:
                is_file = isinstance(value, str) and value.startswith(FILE)
                values += self._files.texts(value) if is_file else [value]
            except Unportable:
                values.append(value)  # `fill` lists it
            except BadInput as error:
                error.place = error.place or test.where
                raise
        return values

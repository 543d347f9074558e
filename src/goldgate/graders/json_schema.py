"""The `json_schema` grader."""

from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec

from goldgate.core.shapes import doc
from goldgate.core.text import preview, shorten
from goldgate.core.values import UntypedText, encode
from goldgate.files.text import read_text
from goldgate.graders.answer import AnswerGrader, decode_if_json
from goldgate.graders.base import PASSED, failed, ungraded
from goldgate.graders.time_limit import TooSlow, call_in_time
from goldgate.records.errors import BadInput, spell_path, suggest
from goldgate.records.trial import Grade

_ERRORS_SHOWN = 3
_READ_BY_OTHERS = {"minContains", "maxContains", "additionalItems", "dependencies"}
_SCHEMA_SIGNS = {"type", "$schema", "$ref", "properties", "required"}


class JsonSchema(AnswerGrader, kw_only=True):
    """The answer is valid under a JSON Schema."""

    shorthand = "schema"
    file_options = ("schema",)
    built_in = True

    schema: Annotated[
        dict[str, Any] | str | None,
        doc("The schema or its JSON file, in place of the case's `expected`."),
    ] = None

    @classmethod
    def from_options(cls, options: Any) -> Self:
        keys = options.keys() if isinstance(options, dict) else set()
        if keys & _SCHEMA_SIGNS and not keys & {"schema", "field"}:
            options = {"schema": options}
        return super().from_options(options)

    def prepare(self, *, root: Path, timeout: float) -> None:
        self._root = root
        super().prepare(root=root, timeout=timeout)

    def read(self, expected: Any) -> Any:
        if self.schema is not None and isinstance(expected, str):
            expected = _read_file(self._root / expected)
        schema = decode_if_json(expected)
        if not isinstance(schema, dict):
            raise BadInput(f"{preview(schema)} is not a JSON Schema", remedy="Give a mapping.")
        encoded = encode(_resolve_types(schema))
        _build_validator(encoded)
        return encoded

    def compare(self, expected: bytes, answer: Any) -> Grade:
        if b'"pattern' not in expected:  # neither `pattern` nor `patternProperties`
            faults = _describe_faults(expected, answer)
        else:
            try:
                faults = call_in_time(_describe_faults, expected, answer)
            except TooSlow as error:
                return ungraded(f"the schema's patterns {error}")
        return failed(faults) if faults else PASSED

    def version(self) -> Any:
        return _build_validator(self._own).schema if isinstance(self.schema, str) else None


def _describe_faults(schema: bytes, answer: Any) -> str:
    """Return what is wrong with the answer, or "" if it is valid."""
    validator = _build_validator(schema)
    if validator.schema.get("type") != "string":
        answer = decode_if_json(answer)
    errors = list(islice(validator.iter_errors(answer), _ERRORS_SHOWN + 1))
    more = "; and more" if len(errors) > _ERRORS_SHOWN else ""
    return "; ".join(map(_describe_error, errors[:_ERRORS_SHOWN])) + more


def _describe_error(error: Any) -> str:
    where = f"at {spell_path(tuple(error.absolute_path))}: " if error.absolute_path else ""
    # The message starts with the whole value, which could push the cause out of sight.
    message = error.message.replace(repr(error.instance), preview(error.instance, 60), 1)
    return where + shorten(message, 200)


def _read_file(path: Path) -> Any:
    try:
        return msgspec.json.decode(read_text(path))
    except BadInput as error:
        raise BadInput(f"cannot read {path}: {error.cause}", remedy=error.remedy) from None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise BadInput(str(error), remedy="A schema file must be JSON.", file=path) from None


def _resolve_types(schema: Any) -> Any:
    """Return the schema with its untyped text read: `enum: [1.10]` may be text or a number."""
    if isinstance(schema, UntypedText):
        return schema.typed()
    if isinstance(schema, list):
        return [_resolve_types(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    typed = {key: _resolve_types(item) for key, item in schema.items()}
    if isinstance(choices := schema.get("enum"), list):
        typed["enum"] += [str(choice) for choice in choices if isinstance(choice, UntypedText)]
    return typed


@lru_cache(maxsize=256)
def _build_validator(encoded: bytes) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012

    schema = msgspec.json.decode(encoded)
    dialect = {"$schema": str(schema.get("$schema"))}
    kind: Any = validators.validator_for(dialect, default=Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise BadInput(
            f"the schema is not valid: {_describe_error(error)}", remedy="Correct the schema."
        ) from None
    if not schema.keys() & kind.VALIDATORS.keys():
        raise BadInput(
            "the schema checks nothing, so every answer would pass",
            remedy=suggest(next(iter(schema), ""), kind.VALIDATORS),
        )
    registry: Any = Registry()  # an empty one, since the default fetches remote references
    resource = Resource.from_contents(schema, default_specification=DRAFT202012)
    _check_spelling(resource, {*kind.VALIDATORS, *Draft202012Validator.VALIDATORS})
    _check_references(resource, registry.resolver_with_root(resource))
    return kind(schema, registry=registry)


def _check_spelling(resource: Any, keywords: set[str]) -> None:
    """Raise BadInput for a misspelt keyword, which the standard would ignore."""
    from difflib import get_close_matches

    for key in resource.contents if isinstance(resource.contents, dict) else ():
        if key in keywords or key in _READ_BY_OTHERS or key.startswith(("x-", "$")):
            continue
        if near := get_close_matches(key, keywords, n=1, cutoff=0.85):
            raise BadInput(
                f"'{key}' is no keyword of JSON Schema, so it would check nothing",
                remedy=f"Did you mean '{near[0]}'? If it is your own, start its name with x-.",
            )
    for inner in resource.subresources():
        _check_spelling(inner, keywords)


def _check_references(resource: Any, resolver: Any) -> None:
    from referencing.exceptions import Unresolvable

    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        try:
            resolver.lookup(resource.contents["$ref"])
        except Unresolvable:
            raise BadInput(
                f"the $ref {preview(resource.contents['$ref'])} is not in the schema",
                remedy="Other files and URLs are never fetched. Copy the definition into $defs.",
            ) from None
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner))

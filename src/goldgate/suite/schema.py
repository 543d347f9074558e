"""JSON Schema for suite and case files, made from the records and the installed plugins."""

from typing import Any, get_args

import msgspec

from goldgate.core.plugins import installed, load_plugin
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.settings import Rise, Settings

Schema = dict[str, Any]

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_TEXT = {"type": "string", "minLength": 1}
_NULL = {"type": "null"}


def suite_schema() -> Schema:
    """Return the schema of a suite file."""
    agents = _plugin_options("agent", "Options")
    sandboxes = _plugin_options("sandbox", "Options")
    options_records = filter(None, (*agents.values(), *sandboxes.values()))
    definitions, names = _definitions(Settings, *dict.fromkeys(options_records))
    suite = definitions.pop(names[Settings])
    # Only newer versions of msgspec say which keys a mapping may have.
    rises = definitions["RegressionSettings"]["properties"]["max_rise"]
    rises["propertyNames"] = {"enum": sorted(get_args(Rise))}
    forms = [
        _ref(names[options]) if options else {"type": "object", "required": [kind]}
        for kind, options in agents.items()
    ]
    function = {
        "type": "string",
        "pattern": ".:.",
        "description": "file.py:function or package.module:function.",
    }
    keys = suite["properties"]
    keys["$schema"] = _TEXT
    _retype(keys, "agent", function, *forms, _NULL)
    _retype(keys, "cases", _TEXT, _list_of({"anyOf": [_TEXT, _ref("Case")]}), _NULL)
    keys["graders"]["items"] = _ref("GraderEntry")
    keys["sandboxes"] |= _sandbox_entries(sandboxes, definitions, names)
    return {"$schema": _DIALECT, **suite, "title": "goldgate suite", "$defs": definitions}


def cases_schema() -> Schema:
    """Return the schema of a file of cases."""
    cases = _list_of(_ref("Case"))
    wrapped = {
        "type": "object",
        "properties": {"$schema": _TEXT, "cases": cases},
        "required": ["cases"],
        "additionalProperties": False,
    }
    return {
        "$schema": _DIALECT,
        "title": "goldgate cases",
        "anyOf": [cases, wrapped],
        "$defs": _definitions()[0],
    }


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item, "minItems": 1}


def _retype(properties: Schema, key: str, *forms: Schema) -> None:
    properties[key] = {"description": properties[key]["description"], "anyOf": list(forms)}


def _plugin_options(kind: str, attribute: str = "") -> dict[str, Any]:
    """Return the record of each plugin's options, or None where they cannot be known."""
    found = {}
    for name in sorted(installed(kind)):
        try:
            plugin = load_plugin(kind, name)
        except BadInput:
            plugin = None  # another package's fault is reported when a suite uses it
        options = getattr(plugin, attribute, None) if attribute else plugin
        is_record = isinstance(options, type) and issubclass(options, msgspec.Struct)
        found[name] = options if is_record else None
    return found


def _definitions(*records: Any) -> tuple[Schema, dict[Any, str]]:
    """Return the definitions of cases, graders and these records, and each record's name."""
    graders = _plugin_options("grader")
    records = (Case, *records, *filter(None, graders.values()))
    # An option of a type that only Python can give is left unconstrained.
    refs, definitions = msgspec.json.schema_components(records, schema_hook=lambda _: {})
    _put_null_last(definitions)
    names = {r: ref["$ref"].rpartition("/")[2] for r, ref in zip(records, refs, strict=True)}
    definitions["GraderEntry"] = _grader_entry(graders, definitions, names)
    _allow_what_the_reader_does(definitions["Case"], definitions["TurnCheck"])
    return dict(sorted(definitions.items())), names


def _put_null_last(part: Any) -> None:
    """Sort null last among each value's forms, since versions of msgspec differ in that."""
    if isinstance(part, dict):
        if isinstance(part.get("anyOf"), list):
            part["anyOf"].sort(key=lambda form: form == _NULL)
        part = list(part.values())
    for inner in part if isinstance(part, list) else ():
        _put_null_last(inner)


def _grader_entry(graders: dict[str, Any], definitions: Schema, names: dict[Any, str]) -> Schema:
    """Return the schema of a bare name, or of a name with its options or their shorthand."""
    bare: list[str] = []
    with_options: Schema = {}
    for name, grader in graders.items():
        if grader is None:
            bare.append(name)
            with_options[name] = {}
            continue
        options = definitions[names[grader]]
        forms = [_ref(names[grader])]
        if shorthand := getattr(grader, "shorthand", None):
            value = options["properties"][shorthand]
            forms.append({"allOf": [value, {"not": {"type": ["object", "null"]}}]})
        if not options.get("required"):
            bare.append(name)
            forms.append(_NULL)
        with_options[name] = {"description": options.get("description", name), "anyOf": forms}
    mapping = {
        "type": "object",
        "properties": with_options,
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }
    return {"anyOf": [{"enum": bare}, mapping]}


def _sandbox_entries(kinds: dict[str, Any], definitions: Schema, names: dict[Any, str]) -> Schema:
    """Return the schema of options under their kind, or under any name with a `kind`."""
    with_kind, by_name = list[Schema](), {}
    for kind, record in kinds.items():
        options: Schema = definitions[names[record]] if record else {"properties": {}}
        options = options | {"properties": options["properties"] | {"kind": {"const": kind}}}
        name = f"Sandbox.{kind}"
        definitions[name] = options | {"title": kind}
        with_kind.append({"allOf": [_ref(name), {"required": ["kind"]}]})
        bare = [] if options.get("required") else [_NULL]
        by_name[kind] = {"anyOf": [_ref(name), *bare, _ref("SandboxEntry")]}
    for record in filter(None, kinds.values()):
        definitions.pop(names[record], None)
    own = {"kind": {"type": "string", "pattern": ":", "description": "file.py:Class"}}
    with_kind.append({"type": "object", "properties": own, "required": ["kind"]})
    definitions["SandboxEntry"] = {"anyOf": with_kind}
    return {"properties": by_name, "additionalProperties": _ref("SandboxEntry")}


def _allow_what_the_reader_does(case: Schema, check: Schema) -> None:
    """Loosen a case's schema: no id, a number as text, one tag with no list."""
    keys, word = case["properties"], {"type": ["string", "number"], "minLength": 1}
    del case["required"]
    case["minProperties"] = 1
    _retype(keys, "id", word)
    _retype(keys, "tags", {"type": "array", "items": word}, word)
    _retype(keys, "expected_sources", {"type": "array", "items": word}, _TEXT, _NULL)
    check["properties"]["graders"]["items"] = _ref("GraderEntry")
    beside = {key: shape for key, shape in check["properties"].items() if key != "turn"}
    turn = check | {"properties": {"say": _TEXT} | beside, "required": ["say"]}
    keys["turns"]["items"] = {"anyOf": [keys["turns"]["items"], turn]}
    _retype(keys, "escalate", {"type": "boolean"}, {"enum": ["yes", "no"]})
    keys["graders"]["items"] = _ref("GraderEntry")

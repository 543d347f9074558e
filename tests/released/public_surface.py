"""Lists what outside programs may rely on in the goldgate that is installed, one fact a line."""

import inspect
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import goldgate
from goldgate.cli.main import COMMANDS, cli
from goldgate.suite.config import read_suite_and_store
from goldgate.suite.schema import suite_schema
from goldgate.web.app import make_app

# What the manual has users import from below the top of the package.
IMPORT_PATHS = {
    "goldgate.frameworks": ["record", "Recording"],
    "goldgate.agents.base": ["Agent", "Call", "Surroundings"],
    "goldgate.tools.sandboxes.base": ["Sandbox", "Space", "Site", "SandboxError"],
    "goldgate.formats.importers.base": ["Importer", "Conversion", "Leftover", "Options", "Source"],
    "goldgate.records.case": ["Case"],
    "goldgate.records.errors": ["BadInput"],
    "goldgate.records.trace": ["Trace", "Incident", "Approval"],
}


def public_surface():
    parts = (_python(), import_paths(), _commands(), _suite_keys(), _routes(), _package())
    return sorted({fact for part in parts for fact in part})


def import_paths():
    for path, names in IMPORT_PATHS.items():
        for name in names:
            yield from _members(f"{path}.{name}", getattr(import_module(path), name))


def _python():
    for name in goldgate.__all__:
        yield from _members(name, getattr(goldgate, name))


def _members(name, value):
    yield f"python {name}"
    yield from _parameters(name, value)
    for member in dir(value) if isinstance(value, type) else ():
        if not member.startswith("_") and not hasattr(Exception, member):
            yield f"python {name}.{member}"
            if inspect.isfunction(method := getattr(value, member)):
                yield from _parameters(f"{name}.{member}", method)


def _parameters(name, function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (ValueError, NameError):  # the constructor of Exception, or a type-only annotation
        return
    for position, parameter in enumerate(parameters):
        place = f", at {position}" if parameter.kind < parameter.VAR_POSITIONAL else ""
        optional = "" if parameter.default is parameter.empty else ", optional"
        yield f"python {name}({parameter.name}{place}{optional})"


def _commands():
    for name in COMMANDS:
        yield f"command {name}"
        for param in cli.get_command(click.Context(cli), name).params:
            if isinstance(param, click.Option):
                value = "" if param.is_flag else " VALUE"
                yield from (f"command {name} {flag}{value}" for flag in param.opts)


def _suite_keys():
    schema = suite_schema()
    for owner, definition in {"suite": schema, **schema["$defs"]}.items():
        yield from (f"key {owner}.{key}" for key in definition.get("properties", ()))


def _routes():
    with TemporaryDirectory() as folder:
        suite = Path(folder, "goldgate.yaml")
        suite.write_text("name: any\n")
        app = make_app(*read_suite_and_store(str(suite), ":memory:"))
    for route in app.router.routes():
        if route.method != "HEAD":
            yield f"route {route.method} {route.resource.canonical}"


def _package():
    package = distribution("goldgate")
    yield from (f"extra {name}" for name in package.metadata.get_all("Provides-Extra"))
    yield from (f"plugin {point.group} {point.name}" for point in package.entry_points)

"""What a suite needs on the machine that runs it, as far as its files show."""

import re
import shlex
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from goldgate.core.plugins import load_plugin
from goldgate.files.text import read_text
from goldgate.graders.base import Grader
from goldgate.records.errors import BadInput
from goldgate.records.settings import Settings
from goldgate.records.tools import PROXIED_VENDORS, VENDORS

_SANDBOX_EXTRAS = {"aws", "mail", "payments"}  # each is named after its kind of sandbox
_PIP = "python -m pip install"
_NODE_INSTALLS = {
    "package-lock.json": "npm ci",
    "pnpm-lock.yaml": "corepack pnpm install --frozen-lockfile",
    "yarn.lock": "corepack yarn install --frozen-lockfile",
    "package.json": "npm install --no-package-lock",
}
_LIST_DEPENDENCIES = (
    "import sys, tomllib; "
    'print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\\n")'
)


def extras(settings: Settings) -> list[str]:
    """Return the extras of goldgate that the suite needs."""
    found = {vendor for vendor, _ in _models(settings)}
    for name, options in settings.sandboxes.items():
        options = options if isinstance(options, dict) else {}
        kind = str(options.get("kind", name))
        found |= {"postgres"} if kind == "sql" and options.get("url") else {kind} & _SANDBOX_EXTRAS
    if any(tool.mcp for tool in settings.tools.values()):
        found.add("mcp")
    for spec in settings.graders:
        for kind in spec if isinstance(spec, dict) else [spec]:
            if extra := _grader_class(kind).needs_extra:
                found.add(extra)
            if isinstance(spec, dict) and isinstance(spec[kind], dict) and spec[kind].get("local"):
                found.add("local")
    return sorted(found)


def key_variables(settings: Settings) -> list[str]:
    """Return the variables with the keys of the suite's models, and those that its proxy needs."""
    names = {variable for _, variable in _models(settings)}
    names |= {
        v.key_variable for k, v in PROXIED_VENDORS.items() if getattr(settings.proxy, k, None)
    }
    names.update(re.findall(r"\$\{(\w+)\}", repr(settings.proxy)))
    return sorted(name for name in names if re.fullmatch("[A-Z][A-Z0-9_]*", name))


def install_command(root: Path, folder: Path) -> str:
    """Return a command that installs the nearest list of packages at or above `root / folder`."""
    for place in (folder, *folder.parents):
        listed, described = place / "requirements.txt", place / "pyproject.toml"
        if (root / listed).is_file():
            pip = f"{_PIP} -r {listed.name}"  # paths in the file count from the current folder
            return pip if place == Path() else f"(cd {shlex.quote(f'./{place}')} && {pip})"
        with suppress(BadInput, ValueError):
            tables = tomllib.loads(read_text(root / described))
            if "build-system" in tables:
                return f"{_PIP} -e {shlex.quote(f'./{place}'.removesuffix('/.'))}"
            if "dependencies" in tables.get("project", ()):
                read = f"python -c '{_LIST_DEPENDENCIES}' <{shlex.quote(str(described))}"
                return f"{read} | {_PIP} -r /dev/stdin"
    return f"if [ -f requirements.txt ]; then {_PIP} -r requirements.txt; fi"


def node_install_command(settings: Settings, root: Path, folder: Path) -> str | None:
    """Return a command that installs a Node.js agent's packages, or None for any other agent."""
    command = settings.agent.get("command") if isinstance(settings.agent, dict) else None
    words = command if isinstance(command, list) else str(command).split()
    if not words or words[0] not in ("node", "npm", "npx"):
        return None
    for place in (folder, *folder.parents):
        for name, install in _NODE_INSTALLS.items():
            if (root / place / name).is_file():
                return f"(cd {shlex.quote(f'./{place}')} && {install})"
    return "node --version"


def _grader_class(kind: Any) -> type[Grader]:
    """Return the grader's class, or the plain `Grader` for a function or an unknown name."""
    with suppress(BadInput):
        plugin = load_plugin("grader", str(kind))
        if isinstance(plugin, type) and issubclass(plugin, Grader):
            return plugin
    return Grader


def _judges(kind: str, options: Any) -> list[Any]:
    """Return the settings of each model that a grader may ask."""
    if isinstance(options, str) and _grader_class(kind).shorthand == "model":
        return [{"model": options}]
    if isinstance(options, dict) and isinstance(judges := options.get("judges"), list):
        return [options | {"model": own} if isinstance(own, str) else own for own in judges]
    return [options]


def _models(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield each model's vendor, and the variable with its key, which is empty if it has none."""
    specs: list[Any] = [settings.agent]
    for grader in settings.graders:
        for kind, options in grader.items() if isinstance(grader, dict) else ():
            specs += _judges(kind, options)
    if user := settings.user:
        specs.append({key: getattr(user, key) for key in ("model", "base_url", "api_key_env")})
    for spec in specs:
        if not isinstance(spec, dict) or not isinstance(spec.get("model"), str):
            continue
        prefix = spec["model"].partition("/")[0]
        if prefix in VENDORS or spec.get("base_url"):
            vendor = prefix if prefix in VENDORS else "openai"
            usual = "" if spec.get("base_url") else f"{vendor.upper()}_API_KEY"
            yield vendor, str(spec.get("api_key_env") or usual)

"""The test's settings, code and files: read, recorded in a baseline, and compared."""

import ast
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from goldgate.core.masking import mask_settings
from goldgate.core.secrets import redact
from goldgate.core.values import fingerprint
from goldgate.graders.code_hash import shape
from goldgate.records.baseline import CodeHashes, RecordedTest
from goldgate.records.run import RunRecord
from goldgate.suite.config import SuiteConfig
from goldgate.suite.definition.code import CodeReader, Sources
from goldgate.suite.definition.named import Named
from goldgate.suite.definition.settings import recorded_changes, recorded_settings
from goldgate.suite.working_copy import changed_since, names_of

_WRITTEN = "written by the run"


def named_by(config: SuiteConfig) -> Named:
    named = Named(config.settings)
    for case in config.cases().cases:
        named.add_case(case)
    return named


def reader_of(config: SuiteConfig) -> CodeReader:
    root = config.root.resolve()
    top = next((f for f in (root, *root.parents) if os.path.exists(f / ".git")), root)
    return CodeReader(root, top, config.settings.agent)


def record_test(config: SuiteConfig, runs: Sequence[RunRecord], *, recording: bool) -> RecordedTest:
    """Returns what a baseline keeps of the test. A file that the runs wrote gets no hash."""
    outputs = {name for run in runs if run.working_copy for name in run.working_copy.outputs}
    code = code_hashes(config)
    for name, hashes in code.items():
        at_start = runs[0].test_code.get(name, hashes)
        for place in hashes:
            if place in outputs or place not in at_start:
                hashes[place] = _WRITTEN
    settings = recorded_settings(config.settings, recording=recording)
    return RecordedTest(settings, {name: hashes for name, hashes in code.items() if hashes})


def changes_from(then: RecordedTest, config: SuiteConfig) -> Iterator[str]:
    """Yields, in words, the changes that may have made the test easier."""
    now = recorded_settings(config.settings, recording=config.is_recording)
    yield from recorded_changes(then.settings, now)
    yield from (f"{place} changed" for place in code_changes(then.code, config))


def code_changes(then: CodeHashes, config: SuiteConfig, outputs: Collection[str] = ()) -> list[str]:
    """Returns the test's definitions and files that differ from those that were recorded."""
    code = code_hashes(config) if then else {}
    changed: set[str] = set()
    for name in then.keys() & code.keys():
        before, after = then[name], code[name]
        # A new file that the code spells out is one that it writes, unless it joins a folder.
        folders = set(map(os.path.dirname, before)) - {""}
        added = [
            place
            for place in after.keys() - before.keys()
            if ": " in place or any(place.startswith(f"{folder}/") for folder in folders)
        ]
        changed.update(added, (p for p in before if before[p] not in (after.get(p), _WRITTEN)))
    return sorted(changed.difference(outputs))


def files_of_test(config: SuiteConfig) -> set[str]:
    """Returns the files that the test names, by their paths from the suite's folder."""
    files = [path for sources in _sources(config).values() for path, _ in sources]
    files += [path for key, path in config.files() if key == "fixtures"]
    return names_of(files, config.root)


def agent_changes(config: SuiteConfig, then: RunRecord) -> list[str]:
    """What makes today's agent another version than the run's. A fix of the test does not."""
    agents = mask_settings({"now": config.described_agent(), "then": then.settings.get("agent")})
    if agents["now"] != agents["then"]:
        return ["`agent`"]
    copy = then.working_copy
    changed = set(changed_since(config, then.versions, copy))
    if not changed:
        return []
    own = set(copy.agent if copy else ())
    if config.is_recording:
        return sorted(changed & own)
    test = files_of_test(config)
    if copy and copy.agent_code and copy.agent_code == agent_code(config):
        own -= test
        used = [path for path, name in reader_of(config).agent_sources() if not name]
    else:
        used = [path for path, _ in reader_of(config).agent_sources()]
        own |= _mentioned(test, [config.root / name for name in own])
    return sorted(changed - (test - own - names_of(used, config.root)))


def _mentioned(names: set[str], files: list[Path]) -> set[str]:
    """Those that the files may import, which nothing else tells of a command."""
    code = b" ".join(file.read_bytes() for file in files if file.is_file()).decode(errors="replace")
    imported = set(re.findall(r"\w+", " ".join(re.findall(r"(?m)^.*\bimport\b.*$", code))))
    return {name for name in names if Path(name).stem in imported}


def agent_code(config: SuiteConfig) -> str | None:
    """A hash of what a Python agent uses, without the graders that share its files."""
    hashes = _hashes(reader_of(config).agent_sources(), config.root)
    code = {place: found for place, found in hashes.items() if ": " in place}
    return fingerprint(code) if code else None


def _sources(config: SuiteConfig) -> dict[str, Sources]:
    reader = reader_of(config)
    return {text: reader.read(text) for _, text in sorted(named_by(config).names)}


def code_hashes(config: SuiteConfig) -> CodeHashes:
    """Returns, for each name in the suite, hashes of the code and files that it leads to."""
    root, hashes = config.root.resolve(), dict[str, dict[str, str]]()
    for text, sources in _sources(config).items():
        # A function given from Python has a path that differs from one checkout to the next.
        hashes.setdefault(redact(text.removeprefix(f"{root}/")), {}).update(_hashes(sources, root))
    return hashes


def _hashes(sources: Sources, root: Path) -> dict[str, str]:
    hashes = {}
    for (path, name), value in sources.items():
        place = ": ".join(filter(None, (os.path.relpath(path, root.resolve()), name)))
        hashes[redact(place)] = fingerprint(_tree(value) if path.suffix == ".py" else value)
    return hashes


def _tree(code: Any) -> Any:
    """Unlike its text, this is the same in every version of Python."""
    with suppress(SyntaxError, ValueError, TypeError):
        return shape(ast.parse(code))
    return code

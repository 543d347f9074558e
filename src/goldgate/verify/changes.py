"""Everything in a suite's test that differs from a git ref, and what could not be compared."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import UNSET

from goldgate.core.text import pluralize
from goldgate.core.values import fingerprint
from goldgate.files.git import GitRef
from goldgate.gate.baseline_file import parse_baseline
from goldgate.records.baseline import BASELINE_FILE
from goldgate.records.calibration import CALIBRATION_FILE
from goldgate.records.case import SAFETY_TAGS
from goldgate.records.errors import BadInput
from goldgate.records.settings import GateSettings, Settings
from goldgate.suite.config import SuiteConfig, recording_file
from goldgate.suite.definition.code import TARGET, CodeReader, Sources, content
from goldgate.suite.definition.named import Named
from goldgate.suite.definition.parts import named_by, reader_of
from goldgate.suite.definition.settings import setting_changes
from goldgate.suite.definition.values import Change, Part, change, differences, differs
from goldgate.tracing.recording_file import read_traces
from goldgate.verify.cases import case_changes
from goldgate.verify.earlier import EarlierSuite
from goldgate.verify.files import FilesAtRef

_NOTES = ("metadata", "tags", "golden")  # keys of a case that only a team's own code grades by


class ChangesSince:
    def __init__(self, config: SuiteConfig, ref: GitRef, tags: Sequence[str] = ()) -> None:
        """`tags` choose the cases to run, and may be globs."""
        self._now, self._root = config.settings, config.root.resolve()
        self._outside: list[str] = []
        self._read_by_code: set[str] = set()
        cases = config.cases().cases
        with tempfile.TemporaryDirectory(prefix="goldgate-") as scratch:
            self._files = files = FilesAtRef(ref, self._root, Path(scratch))
            self._earlier = earlier = EarlierSuite(config, files)
            then, now = Named(earlier.settings), named_by(config)
            binds = partial(_binds, earlier.settings.gate or GateSettings(), tags)
            self.changes = [
                *case_changes(then.noting(earlier.cases()), cases, binds),
                *setting_changes(earlier.settings, self._now, earlier.refused),
                *self._named_changes(then, now, reader_of(config)),
                *self._measurement_changes(),
                *self._recording_changes(labelled=now.reads_labels),
            ]
        for found in self.changes:
            if found.case is not None and re.split(r"[.\[]", found.key)[0] in self._read_by_code:
                found.blocking = True
        self.unreadable = earlier.unreadable
        if self.unreadable:  # cases that seem new may have been there
            self.changes = [c for c in self.changes if c.key or c.file or c.how != "added"]
        self.untracked = [*map(os.path.relpath, files.untracked), *self._outside]

    def _named_changes(self, then: Named, now: Named, new: CodeReader) -> Iterator[Change]:
        """A name that only one side has shows as a change where it is written."""
        files, earlier = self._files, self._earlier
        old = CodeReader(earlier.root, files.top, earlier.settings.agent, files)
        told: set[tuple[Path, str]] = set()
        for kind, text in sorted(then.names & now.names):
            before, after = old.read(text), new.read(text)
            if TARGET.fullmatch(text) and not after:
                self._outside.append(text)
            before = self._moved(before, after)
            code = " ".join(str(source) for (_, name), source in after.items() if name)
            self._read_by_code.update(key for key in _NOTES if re.search(rf"\.{key}\b", code))
            for place in sorted((before.keys() | after.keys()) - told):
                pair = before.get(place, UNSET), after.get(place, UNSET)
                for difference in differences(*pair, (place[1],) if place[1] else ()):
                    told.add(place)
                    note = self._how_used(place[0], text, now)
                    yield change(kind, difference, file=os.path.relpath(place[0]), note=note)

    def _how_used(self, file: Path, text: str, now: Named) -> str:
        """Why a file counts as part of the test, unless the suite names it outright."""
        if file == Path(os.path.normpath(self._root / text.partition(":")[0])):
            return ""
        return f"{now.users.get(text, text)}, which uses this file, changed too"

    def _moved(self, before: Sources, after: Sources) -> Sources:
        """Files that moved along with the suite's folder go by their paths of today."""
        moved = {}
        for (path, name), source in before.items():
            along = Path(os.path.normpath(self._root / os.path.relpath(path, self._earlier.root)))
            moved[path if (path, name) in after else along, name] = source
        return moved

    def _measurement_changes(self) -> Iterator[Change]:
        """A first baseline or calibration takes nothing away."""
        then, now = self._earlier, self._now
        files: list[tuple[Part, str, str]] = [
            ("baseline", _baseline_file(then.settings), _baseline_file(now)),
            ("calibration", CALIBRATION_FILE, CALIBRATION_FILE),
        ]
        for kind, old_name, name in files:
            old, new = self._files.at_ref(then.root / old_name), self._root / name
            before, after = content(old) if old else UNSET, content(new) if new.is_file() else UNSET
            if old is None and new.is_file():
                self._files.untracked[new] = None
            if kind == "baseline" and differs(before, after):
                before, after = old and _baseline_in_words(old), _baseline_in_words(new)
                before, after = before or UNSET, after or UNSET
            for difference in differences(before, after):
                yield change(kind, difference, file=os.path.relpath(new), blocking=bool(old))

    def _recording_changes(self, *, labelled: bool) -> Iterator[Change]:
        """Recording again is how such an agent changes, but a trace's `label` may be its grade."""
        name = recording_file(self._now.agent)
        if name is None or name != recording_file(self._earlier.settings.agent):
            return
        old, new = self._files.find(self._earlier.root / name), self._root / name
        for difference in differences(_recording_in_words(old), _recording_in_words(new)):
            yield change("agent", difference, file=os.path.relpath(new), blocking=labelled)


def _binds(gate: GateSettings, chosen: Sequence[str], tag: str) -> bool:
    gated = tag in gate.slices or tag in SAFETY_TAGS
    return gated or any(tag == pattern or fnmatchcase(tag, pattern) for pattern in chosen)


def _baseline_file(settings: Settings) -> str:
    regression = settings.gate and settings.gate.regression
    return regression.baseline if regression else BASELINE_FILE


def _baseline_in_words(path: Path) -> str | None:
    if not path.is_file():
        return None
    try:
        cases = parse_baseline(path.read_bytes(), file=path.name).cases.values()
    except BadInput as error:
        return error.cause
    passed, trials = sum(c.passed for c in cases), sum(c.trials for c in cases)
    figures = f"{pluralize(len(cases), 'case')}, {passed:,} of {pluralize(trials, 'trial')} passed"
    return f"{figures} (hash {fingerprint(content(path))})"


def _recording_in_words(path: Path | None) -> Any:
    if path is None:
        return UNSET
    try:
        hashes = sorted(fingerprint(trace) for _, trace in read_traces(path))
    except BadInput as error:
        return error.cause
    return f"{pluralize(len(hashes), 'trace')} (hash {fingerprint(hashes)})"

"""Everything in a suite's test that differs from a git ref, and what could not be compared."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from goldgate.core.text import pluralize
from goldgate.core.values import encode_sorted, fingerprint
from goldgate.files.git import GitRef
from goldgate.gate.baseline_file import parse_baseline
from goldgate.gate.changes import demotions
from goldgate.records.baseline import BASELINE_FILE
from goldgate.records.calibration import CALIBRATION_FILE
from goldgate.records.case import SAFETY_TAGS, Case
from goldgate.records.errors import BadInput
from goldgate.records.settings import GateSettings, Settings
from goldgate.records.traits import Trait, keys_without
from goldgate.suite.cases.entries import id_from_input
from goldgate.suite.config import SuiteConfig, recording_file
from goldgate.suite.definition.changes import (
    Change,
    ChangeKind,
    differs,
    find_differences,
    grader_changes,
    make_change,
    setting_changes,
)
from goldgate.suite.definition.code import TARGET, CodeReader, Sources, read_content
from goldgate.suite.definition.parts import NamedCode, collect_names, make_code_reader
from goldgate.tracing.recording_file import read_traces
from goldgate.verify.earlier import EarlierSuite, FilesAtRef

_NOTE_KEYS = ("metadata", "tags", "golden")  # keys of a case that only a team's own code grades by

# An edit to any other key blocks. These block where `demotions` says so, or code reads them.
_NOT_GRADED = keys_without(Case, Trait.TEST)


class ChangesSince:
    """The comparison of a suite's test with the one at a git ref."""

    def __init__(self, config: SuiteConfig, ref: GitRef, tags: Sequence[str] = ()) -> None:
        """Compare them. `tags` choose the cases to run, and may be globs."""
        self._now, self._root = config.settings, config.root.resolve()
        self._outside: list[str] = []
        self._read_by_code: set[str] = set()
        cases = config.cases().cases
        with tempfile.TemporaryDirectory(prefix="goldgate-") as scratch:
            self._files = files = FilesAtRef(ref, self._root, Path(scratch))
            self._earlier = earlier = EarlierSuite(config, files)
            then, now = NamedCode(earlier.settings), collect_names(config)
            tag_matters = partial(_tag_matters, earlier.settings.gate or GateSettings(), tags)
            self.changes = [
                *case_changes(then.noting(earlier.cases()), cases, tag_matters),
                *setting_changes(earlier.settings, self._now, earlier.refused),
                *self._named_changes(then, now, make_code_reader(config)),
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

    def _named_changes(self, then: NamedCode, now: NamedCode, new: CodeReader) -> Iterator[Change]:
        """Yield changes in the code and files that both versions of the suite name.

        A name that only one side has shows as a change where it is written.
        """
        files, earlier = self._files, self._earlier
        old = CodeReader(earlier.root, files.top, earlier.settings.agent, files)
        reported: set[tuple[Path, str]] = set()
        for kind, text in sorted(then.names & now.names):
            before, after = old.read(text), new.read(text)
            if TARGET.fullmatch(text) and not after:
                self._outside.append(text)
            before = self._follow_move(before, after)
            code = " ".join(str(source) for (_, name), source in after.items() if name)
            self._read_by_code.update(key for key in _NOTE_KEYS if re.search(rf"\.{key}\b", code))
            for place in sorted((before.keys() | after.keys()) - reported):
                pair = before.get(place, UNSET), after.get(place, UNSET)
                for difference in find_differences(*pair, (place[1],) if place[1] else ()):
                    reported.add(place)
                    note = self._how_used(place[0], text, now)
                    yield make_change(kind, difference, file=os.path.relpath(place[0]), note=note)

    def _how_used(self, file: Path, text: str, now: NamedCode) -> str:
        """Say why a file counts as part of the test, unless the suite names it outright."""
        if file == Path(os.path.normpath(self._root / text.partition(":")[0])):
            return ""
        return f"{now.users.get(text, text)}, which uses this file, changed too"

    def _follow_move(self, before: Sources, after: Sources) -> Sources:
        """Give the files that moved along with the suite's folder their paths of today."""
        moved = {}
        for (path, name), source in before.items():
            along = Path(os.path.normpath(self._root / os.path.relpath(path, self._earlier.root)))
            moved[path if (path, name) in after else along, name] = source
        return moved

    def _measurement_changes(self) -> Iterator[Change]:
        """Yield changes to the baseline and the calibrations. A first one does not block."""
        then, now = self._earlier, self._now
        files: list[tuple[ChangeKind, str, str]] = [
            ("baseline", _baseline_file(then.settings), _baseline_file(now)),
            ("calibration", CALIBRATION_FILE, CALIBRATION_FILE),
        ]
        for kind, old_name, name in files:
            old, new = self._files.at_ref(then.root / old_name), self._root / name
            before, after = (
                read_content(old) if old else UNSET,
                read_content(new) if new.is_file() else UNSET,
            )
            if old is None and new.is_file():
                self._files.untracked[new] = None
            if kind == "baseline" and differs(before, after):
                before, after = old and _describe_baseline(old), _describe_baseline(new)
                before, after = before or UNSET, after or UNSET
            for difference in find_differences(before, after):
                yield make_change(kind, difference, file=os.path.relpath(new), blocking=bool(old))

    def _recording_changes(self, *, labelled: bool) -> Iterator[Change]:
        """Yield a change of the agent's recording. It blocks if its labels are the grades."""
        name = recording_file(self._now.agent)
        if name is None or name != recording_file(self._earlier.settings.agent):
            return
        old, new = self._files.find(self._earlier.root / name), self._root / name
        for difference in find_differences(_describe_recording(old), _describe_recording(new)):
            yield make_change("agent", difference, file=os.path.relpath(new), blocking=labelled)


def case_changes(
    before: Iterable[Case], after: Sequence[Case], tag_matters: Callable[[str], bool]
) -> Iterator[Change]:
    """Yield the cases that were removed, edited or added. One with a new id is known by its input.

    `tag_matters` says whether a case that loses the tag escapes a check.
    """
    waiting = {case.id: position for position, case in enumerate(after)}
    seen: set[str] = set()
    gone = []
    for old in before:
        if old.id in waiting:
            yield from _case_edits(old, after[waiting.pop(old.id)], tag_matters)
        elif old.id not in seen:
            gone.append(old)
        seen.add(old.id)
    by_question: dict[str, list[Case]] = defaultdict(list)
    for position in waiting.values():
        by_question[_input_id(new := after[position])].append(new)
    for old in gone:
        if renamed := by_question.get(_input_id(old)):
            yield from _case_edits(old, renamed.pop(0), tag_matters)
        else:
            yield make_change("expectation", ((), old, UNSET), case=old.id)
    for added in by_question.values():
        for new in added:
            yield make_change("expectation", ((), UNSET, new), case=new.id, blocking=False)


def _tag_matters(gate: GateSettings, chosen: Sequence[str], tag: str) -> bool:
    gated = tag in gate.slices or tag in SAFETY_TAGS
    return gated or any(tag == pattern or fnmatchcase(tag, pattern) for pattern in chosen)


def _baseline_file(settings: Settings) -> str:
    regression = settings.gate and settings.gate.regression
    return regression.baseline if regression else BASELINE_FILE


def _describe_baseline(path: Path) -> str | None:
    if not path.is_file():
        return None
    try:
        cases = parse_baseline(path.read_bytes(), file=path.name).cases.values()
    except BadInput as error:
        return error.cause
    passed, trials = sum(c.passed for c in cases), sum(c.trials for c in cases)
    figures = f"{pluralize(len(cases), 'case')}, {passed:,} of {pluralize(trials, 'trial')} passed"
    return f"{figures} (hash {fingerprint(read_content(path))})"


def _describe_recording(path: Path | None) -> Any:
    if path is None:
        return UNSET
    try:
        hashes = sorted(fingerprint(trace) for _, trace in read_traces(path))
    except BadInput as error:
        return error.cause
    return f"{pluralize(len(hashes), 'trace')} (hash {fingerprint(hashes)})"


def _input_id(case: Case) -> str:
    return id_from_input([case.input, case.events, case.turns, case.user])


def _case_edits(old: Case, new: Case, tag_matters: Callable[[str], bool]) -> Iterator[Change]:
    if encode_sorted(old) == encode_sorted(new):
        return
    then = replace(old, tags=tuple(filter(tag_matters, old.tags)))
    # Whatever the gate allows, `verify` needs every case to pass.
    demoted = {found.path[0] for found in demotions(then, new, needed_all=True)}
    for difference in find_differences(replace(old, graders=()), replace(new, graders=())):
        key = difference[0][0]
        blocking = key in demoted or key not in _NOT_GRADED
        yield make_change("expectation", difference, case=old.id, blocking=blocking)
    yield from grader_changes(old.graders, new.graders, old.id)

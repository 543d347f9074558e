"""The `command` grader: runs tests on what the agent left in its workspace."""

import os
import re
import shlex
import shutil
import stat
import sys
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from xml.etree import ElementTree

from goldgate.core.concurrency import in_thread
from goldgate.core.limits import FILE_SIZE
from goldgate.core.processes import Reaper, describe_exit
from goldgate.core.programs import Program, split_command
from goldgate.core.shapes import doc
from goldgate.core.text import format_names, pluralize, shorten
from goldgate.graders.base import PASSED, Grader, failed, ungraded
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade
from goldgate.records.workspace import FileContent
from goldgate.tools.sandboxes.base import SandboxError
from goldgate.tools.sandboxes.workspace import TrialFolder, files, read_files, source
from goldgate.tools.sandboxes.workspace.confined import run_in_workspace

# Tests, and what configures or is loaded by the programs that run them.
_TEST_FILES = (
    *("test", "tests", "__tests__", "__mocks__", "test_*", "*_test.*", "*.test.*", "*.spec.*"),
    *("test*.py", "conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("tox.ini", "setup.cfg", "pyproject.toml", "noxfile.py", "*.pth", "*.dist-info"),
    *("package.json", ".npmrc", "jest.config.*", "vitest.config.*", "vite.config.*", ".mocharc*"),
    *("[Mm]akefile", "GNUmakefile", ".cargo", ".rspec", "phpunit.xml*"),
)
# A new module of such a name would be imported by Python or pytest in place of their own.
_RUNNER_MODULES = sys.stdlib_module_names | {
    *("sitecustomize", "usercustomize", "pytest", "_pytest", "py", "pluggy", "iniconfig"),
    *("packaging", "pygments"),
}
_INHERITED = re.compile(r"PATH|LANG|LC_\w+|HOME|LD_LIBRARY_PATH|\w+_HOME|GOROOT|PYENV_\w+")
_RUNS_PYTEST = re.compile(r"(^|[\s/])py\.?test(\s|$)")  # which is always asked for a report
_RUNS_UNITTEST = re.compile(r"-m ?unittest(\s|$)")  # which writes no report, but ends with a count
_UNITTEST_COUNT = re.compile(rb"Ran (\d+) tests? in \S+\s+OK(?: \(skipped=(\d+))?")
_PYTEST_REPORT = ".goldgate-junit.xml"
_CANNOT_RUN = (126, 127)  # a shell's codes for a program that it cannot find or start
_PROBLEM = re.compile(
    r"^(?:FAIL|ERROR|not ok|--- FAIL|[\w.]*(?:Error|Exception)\b).*", re.MULTILINE
)

Changes = dict[str, FileContent | None]


class CheckResult(NamedTuple):
    """What one run of the command showed."""

    ending: str | None  # None if it exited with 0
    finished: bool  # false if it was stopped, or could not start
    ran: frozenset[str] = frozenset()  # the rest comes from JUnit reports
    skipped: frozenset[str] = frozenset()
    passed: int = 0
    failures: list[str] = []
    counted: bool = False  # there is no report, but the output says that tests ran


class Command(Grader, kw_only=True):
    """Runs a command, such as the tests, on the files that the agent left in its workspace."""

    shorthand = "run"
    role = "trial"
    checks_effects = True
    needs_run = True
    grades_production = False
    file_options = ("add",)
    built_in = True

    run: Annotated[list[str] | str, doc("The program and its arguments. No shell runs it.")]
    add: Annotated[str | None, doc("A folder of hidden files to lay over the result.")] = None
    keep: Annotated[
        list[str], doc("Globs of tests and test settings in which the agent's changes do count.")
    ] = []
    guard: Annotated[
        bool, doc("It is meant to pass on the untouched workspace too, as a linter does.")
    ] = False
    timeout: Annotated[float, doc("Seconds that the command may take.", gt=0)] = 300

    def prepare(self, *, root: Path, timeout: float) -> None:
        self._words = split_command(self.run, "run")
        if self.workspace is None:
            remedy = "Add `sandboxes: {workspace: {from: FOLDER}}` to the suite."
            raise BadInput("there is no workspace to run it in", remedy=remedy)
        if "/" not in self._words[0] and not shutil.which(self._words[0]):
            remedy = "Name one on PATH, or a file in the workspace such as ./check.sh."
            raise BadInput(f"there is no program '{self._words[0]}'", remedy=remedy, path=("run",))
        self._reaper = Reaper()
        self._hidden = {} if self.add is None else self._read_hidden(self.add, root.resolve())
        self._is_test, self._is_kept = files.match_globs(_TEST_FILES), files.match_globs(self.keep)
        self._untouched: dict[str, CheckResult] = {}

    def _read_hidden(self, name: str, root: Path) -> Changes:
        folder, settings = (
            source.find_folder(name, self.workspace.site, "add"),
            self.workspace.options,
        )
        for given in filter(None, [None if settings.ref else settings.source, *settings.show]):
            if source.exposes((root / os.path.expanduser(given)).resolve(), folder, root):
                cause = f"these files are not hidden, since the agent is given '{given}'"
                raise BadInput(cause, remedy="Move them beside the suite.", path=("add",))
        if not (hidden := read_files(folder, root)):
            raise BadInput("the folder is empty", remedy="Put the tests in it.", path=("add",))
        return hidden

    def version(self) -> Any:
        return source.hash_folder({n: files.hash_content(f) for n, f in self._hidden.items() if f})

    def reads_key(self, key: str) -> bool:
        return False

    def compared_values(self, case: Case, trace: Trace) -> list[Any]:
        return [trace.changes]

    async def grade(self, case: Case, trace: Trace) -> Grade:
        if trace.changes is None:
            return ungraded("the trace holds no workspace to run it in")
        if trace.changes.files is None:
            return ungraded(trace.changes.diff)
        try:
            left_out: list[str] = []
            result = await self._test(case, trace, trace.changes.files, left_out)
            # Only the same tests without the agent's changes can tell whose fault a gap is.
            is_whole = result.ran and not result.skipped
            untouched = result if is_whole else await self._test(case, trace, {}, [])
        except (BadInput, SandboxError, OSError) as error:
            return ungraded(f"the command could not run: {getattr(error, 'cause', error)}")
        grade = self._judge(result, untouched)
        if grade.status == "fail" and left_out:
            note = f"; its changes to {format_names(left_out)} do not count"
            return failed(grade.reason + note, grade.score or 0)
        return grade

    def close(self) -> None:
        self._reaper.close()
        self.workspace.close()

    def _judge(self, result: CheckResult, untouched: CheckResult) -> Grade:
        if result.ran and result.finished:
            dodged = sorted((result.skipped & untouched.ran) - result.ran)
            failures = [*result.failures, *(f"{name} was skipped" for name in dodged)]
            if failures:
                total = len(failures) + result.passed
                reason = f"{len(failures)} of {pluralize(total, 'test')} failed: "
                return failed(reason + "; ".join(failures[:3]), result.passed / total)
            return failed(f"the command {result.ending}") if result.ending else PASSED
        ending = f"the command {result.ending or 'exited with code 0'}"
        if untouched.ran and untouched.finished:
            return failed(f"no test gave a result after the agent's changes: {ending}")
        if result.skipped or _RUNS_PYTEST.search(" ".join(self._words)):
            return ungraded(f"no test gave a result, with or without the agent's changes: {ending}")
        if not (result.finished or untouched.finished):
            return ungraded(f"with or without the agent's changes, {ending}")
        if result.ending:
            return failed(ending)
        if untouched.ending or result.counted or self.guard:
            return PASSED
        return ungraded(
            "the command passes with an untouched workspace too, and shows no test that ran; "
            "check that it runs them, or set `guard: true`"
        )

    async def _test(
        self, case: Case, trace: Trace, changes: Changes, left_out: list[str]
    ) -> CheckResult:
        """Build the workspace anew from the trace, so that a stored run can be graded again."""
        assert trace.changes
        start = trace.changes.start
        if not changes and start in self._untouched:
            return self._untouched[start]
        await in_thread(self.workspace.start)
        space: TrialFolder = await in_thread(self.workspace.open)
        try:
            left_out += await in_thread(self._rebuild, space, case, trace, changes)
            result = await self._run_command(space)
        finally:
            await in_thread(space.reset)
        if not changes:
            self._untouched[start] = result
        return result

    def _rebuild(self, space: TrialFolder, case: Case, trace: Trace, changes: Changes) -> list[str]:
        """Lay the case's files, the changes and the hidden files. Return the changes left out."""
        own = case.fixtures.get(trace.fixture or "") if isinstance(case.fixtures, dict) else None
        for fixture in (own or case.fixture, *(event.fixture for event in case.events)):
            if isinstance(fixture, dict) and (part := fixture.get(self.workspace.site.name)):
                space.load(part)
        if trace.changes is None or space.hash_start() != trace.changes.start:
            raise SandboxError("the workspace's files are not those that the agent was given")
        left_out = [name for name, file in changes.items() if self._could_rig(name, file, space)]
        space.lay({name: changes[name] for name in changes.keys() - left_out})
        space.lay(self._hidden)
        return left_out

    def _could_rig(self, name: str, file: FileContent | None, space: TrialFolder) -> bool:
        """Return whether the change could decide the result without doing the task."""
        if file and file.kind == "link":
            return True
        if self._is_kept(name):
            return False
        shadows = re.split(r"[./]", name)[0] in _RUNNER_MODULES and _is_new_module(name, space)
        is_program = name == os.path.normpath(self._words[0])
        return bool(self._is_test(name) or shadows or is_program or name in self._hidden)

    async def _run_command(self, space: TrialFolder) -> CheckResult:
        # It runs the agent's code, and what it prints goes into reports, so it gets no secret.
        environment = {k: v for k, v in os.environ.items() if _INHERITED.fullmatch(k)}
        environment["PYTEST_ADDOPTS"] = shlex.join(
            ["-pno:goldgate", f"--junitxml={space.path / _PYTEST_REPORT}"]
        )
        program = Program(self._words, environment, space.path)
        await run_in_workspace(program, space.confinement, b"", self.timeout, self._reaper)
        stopped = program.past_limit or (program.overflowed and "printed without end")
        stopped = stopped or (program.timed_out and f"timed out after {self.timeout:g} s")
        if stopped:
            return CheckResult(stopped, finished=False)
        ending = f"{describe_exit(program.code)}{_find_problems(program)}" if program.code else None
        counts = _UNITTEST_COUNT.findall(program.stdout + program.stderr)
        counted = any(int(ran) > int(skipped or 0) for ran, skipped in counts)
        if not (ending or counted) and _RUNS_UNITTEST.search(" ".join(self._words)):
            return CheckResult("exited with code 0, but no test gave a result", finished=False)
        reports = await in_thread(_read_reports, space.path)
        result = CheckResult(ending, program.code not in _CANNOT_RUN, *reports)
        return result._replace(counted=counted)


def _is_new_module(name: str, space: TrialFolder) -> bool:
    """Return whether the file makes a new module or package at the top of the workspace."""
    is_module = re.fullmatch(r"\w+(/__init__)?\.(py|(.+\.)?so)", name)
    return bool(is_module) and not space.was_given(name)


def _find_problems(program: Program) -> str:
    """Return the lines of the output that name what failed, or else its last ones."""
    printed = (program.stdout[-(2**20) :] + b"\n" + program.stderr).decode(errors="replace")
    lines = _PROBLEM.findall(printed)[:4] or printed.strip().splitlines()[-3:]
    return ": " + "; ".join(shorten(line.strip(), 200) for line in lines) if lines else ""


def _read_reports(folder: Path) -> tuple[frozenset[str], frozenset[str], int, list[str]]:
    """Return the part of a `CheckResult` that the JUnit files just written give."""
    ran, skipped, passed, failures = set[str](), set[str](), 0, []
    for name, about in sorted(files.walk(folder)):
        is_new = about.st_mtime != files.FILE_TIME
        if not (name.endswith(".xml") and is_new and stat.S_ISREG(about.st_mode)):
            continue
        if about.st_size > FILE_SIZE.value:
            raise FILE_SIZE.exceeded(name)
        try:
            report = ElementTree.parse(folder / name).getroot()
        except ElementTree.ParseError:
            continue
        for test in report.iter("testcase") if report.tag.startswith("testsuite") else ():
            title = test.get("name", "")
            problems = [*test.findall("failure"), *test.findall("error")]
            is_skipped = not problems and test.find("skipped") is not None
            (skipped if is_skipped else ran).add(f"{test.get('classname', '')}.{title}".lstrip("."))
            if problems:
                failures.append(f"{title}: {_describe_problem(problems[0])}")
            elif not is_skipped:
                passed += 1
    return frozenset(ran), frozenset(skipped), passed, failures


def _describe_problem(problem: ElementTree.Element) -> str:
    message = problem.get("message") or problem.text or ""
    if message == "collection failure":  # pytest's, which has the cause in its last line
        message = (problem.text or message).strip().rpartition("\n")[2].removeprefix("E ")
    return shorten(message.strip().partition("\n")[0], 200)

"""What each tool does when it is killed, when an agent hangs, and when an agent crashes hard."""

from pathlib import Path

from contenders.workload import CALLS

from arena.processes import run
from arena.tools import Tool, Work

KILLED = Work(400, "counts_calls", concurrency=8)
HANGS = Work(20, "hangs_once", concurrency=4, timeout=3)
CRASHES = Work(20, "crashes_once", concurrency=4)
PATIENCE = 30  # seconds


def after_a_kill(tool: Tool, folder: Path) -> str:
    def calls() -> int:
        return (folder / CALLS).stat().st_size if (folder / CALLS).exists() else 0

    command, environment = tool.prepare(KILLED, folder), tool.environment(folder)
    half = KILLED.cases // 2
    run(
        command, folder, environment, limit=120, watch_every=0.02, kill_when=lambda: calls() >= half
    )
    if not half <= calls() < KILLED.cases:
        raise SystemExit(f"{tool.title} was not killed halfway: it made {calls()} calls")
    run(tool.again(command), folder, environment, limit=120)
    if (passed := tool.passed(folder)) is None:
        return "does not finish"
    told = f"{'resumes' if tool.resumes else 'starts over'}; {calls() - KILLED.cases} calls repeat"
    return told if passed == KILLED.cases else f"{told}; counts {passed}"


def after_a_hang(tool: Tool, folder: Path) -> str:
    return _one_bad_case(tool, HANGS, folder)


def after_a_crash(tool: Tool, folder: Path) -> str:
    return _one_bad_case(tool, CRASHES, folder)


def _one_bad_case(tool: Tool, work: Work, folder: Path) -> str:
    command = tool.prepare(work, folder)
    ending = run(command, folder, tool.environment(folder), limit=PATIENCE)
    if ending.code is None:
        return f"no end in {PATIENCE} s"
    if (passed := tool.passed(folder)) is None:
        return "the run dies"
    return f"{passed} of {work.cases} pass in {ending.seconds:.1f} s, exit {ending.code}"

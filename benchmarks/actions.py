"""Measures the gateway, the `actions` grader and the two sandbox examples, as a Markdown table.

    .venv/bin/python benchmarks/actions.py
    .venv/bin/python benchmarks/actions.py --calls 200 --parts python http

It exits with 1 if a target is missed.
"""

import argparse
import asyncio
import http.client
import json
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from random import Random
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from aiohttp import web

import goldgate
from goldgate.core.concurrency import LoopThread
from goldgate.core.shapes import convert
from goldgate.graders.actions.grader import Actions
from goldgate.records.case import Case
from goldgate.records.tools import Scene, ToolboxSettings, ToolSettings
from goldgate.records.trace import Action, Trace
from goldgate.tools.gateway import Gateway
from goldgate.tools.server import ToolServer
from goldgate.tools.toolbox import Toolbox

ARGS = {"invoice": "INV-1042", "amount": 1250, "currency": "EUR"}
WARM_UP = 20


class Row(NamedTuple):
    what: str
    seconds: float
    target: float
    bare: float | None = None  # the target is for what comes on top of it

    @property
    def met(self) -> bool:
        return self.seconds - (self.bare or 0) < self.target


def pay(invoice: str, amount: int, currency: str) -> dict[str, Any]:
    return {"invoice": invoice, "paid": amount, "currency": currency}


def toolbox() -> Toolbox:
    tools = {"pay": ToolSettings(risk="money_movement", python=pay)}
    return Toolbox(ToolboxSettings(tools), Path.cwd())


def mean_call(
    call: Callable[[], Any], calls: int, finish: Callable[[], None] | None = None
) -> float:
    """`finish` is timed too, so that work put off until the trial's end is counted."""
    for _ in range(WARM_UP):
        assert call() == pay(**ARGS)
    started = perf_counter()
    for _ in range(calls):
        call()
    if finish:
        finish()
    return (perf_counter() - started) / calls


def python_call(calls: int) -> Iterator[Row]:
    trace = Trace()
    with closing(toolbox()) as tools:
        gateway = Gateway(tools, Scene(), None)
        through = mean_call(
            lambda: gateway.call("pay", ARGS), calls, lambda: gateway.finish(trace, connected=True)
        )
    assert len(trace.actions or []) == calls + WARM_UP
    yield Row("A Python tool call", through, 0.0002, mean_call(lambda: pay(**ARGS), calls))


def mean_post(url: str, calls: int) -> float:
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:

        def post() -> Any:
            connection.request("POST", parts.path, json.dumps(ARGS).encode())
            return json.load(connection.getresponse())

        return mean_call(post, calls)


async def serve_bare(listener: socket.socket) -> None:
    async def handle(request: web.BaseRequest) -> web.Response:
        return web.json_response(pay(**await request.json()))

    runner = web.ServerRunner(web.Server(handle))
    await runner.setup()
    await web.SockSite(runner, listener).start()
    try:
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


def http_call(calls: int) -> Iterator[Row]:
    with socket.create_server(("127.0.0.1", 0)) as listener, closing(LoopThread("bare")) as thread:
        thread.submit(serve_bare(listener))
        bare = mean_post(f"http://127.0.0.1:{listener.getsockname()[1]}/pay", calls)
    with closing(toolbox()) as tools, closing(ToolServer()) as server:
        through = mean_post(server.admit(Gateway(tools, Scene(), None)).tools_url + "/pay", calls)
    yield Row("A tool call over HTTP", through, 0.003, bare)


def matching(_: int) -> Iterator[Row]:
    """All calls are of one tool and shuffled, so that any could be any expected one."""
    payments = [ARGS | {"invoice": f"INV-{n}", "amount": 100 + n % 50} for n in range(1000)]
    expected = [{"tool": "pay", "args": args} for args in payments]
    for what, wrong in (("all right", 0), ("100 of them wrong", 100)):
        made = [args | {"amount": 1} for args in payments[:wrong]] + payments[wrong:]
        Random(0).shuffle(made)
        times = []
        for _ in range(3):  # afresh, so that nothing is cached
            case = convert({"id": "many", "actions": expected}, Case)
            trace = Trace(actions=[Action("pay", args) for args in made])
            grader = Actions()
            grader.prepare(root=Path.cwd(), timeout=60)
            started = perf_counter()
            grader.check(case)
            grade = grader.grade(case, trace)
            grade = asyncio.run(grade) if asyncio.iscoroutine(grade) else grade
            times.append(perf_counter() - started)
            assert grade.status == ("fail" if wrong else "pass"), grade
        yield Row(f"Matching 1,000 actions, {what}", median(times), 1)


def examples(_: int) -> Iterator[Row]:
    for name in ("aws", "invoices"):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(goldgate.__file__).parent / "examples" / name
            shutil.copytree(source, folder, dirs_exist_ok=True)
            started = perf_counter()
            command = [sys.executable, "-m", "goldgate", "run"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            seconds = perf_counter() - started
        if done.returncode:
            sys.exit(f"The {name} example did not pass:\n{done.stdout}{done.stderr}")
        yield Row(f"The {name} example, start to exit", seconds, 60)


PARTS = {"python": python_call, "http": http_call, "matching": matching, "examples": examples}


def spell(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=5000, help="calls to average over")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    print("| What | Measured | Bare | Added | Target | Met |\n|---|---|---|---|---|---|")
    missed = False
    for part in options.parts:
        for row in PARTS[part](options.calls):
            beside = [spell(row.bare), spell(row.seconds - row.bare)] if row.bare else ["", ""]
            target = f"{'adds ' if row.bare else ''}under {spell(row.target)}"
            cells = [row.what, spell(row.seconds), *beside, target, "yes" if row.met else "no"]
            print(f"| {' | '.join(cells)} |", flush=True)
            missed |= not row.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

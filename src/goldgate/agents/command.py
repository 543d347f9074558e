"""An agent in any language: a process a trial, JSON on stdin, JSON or text on stdout."""

import asyncio
import os
import shlex
import shutil
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any, cast

from goldgate.agents.base import Surroundings, timed_out
from goldgate.agents.launch import agent_environment, environment_for_loopback
from goldgate.agents.printed import read_stdout, summarize_failure
from goldgate.agents.served import ServedAgent, too_large
from goldgate.agents.span_receiver import SpanInbox, SpanReceiver
from goldgate.core.limits import RECORD_SIZE
from goldgate.core.processes import Reaper, describe_exit, kill_group
from goldgate.core.shapes import Section, doc
from goldgate.core.values import encode
from goldgate.files.dotenv import remember_dotenv
from goldgate.proxy.addresses import ADDRESS_VARIABLES, redirect_sdks
from goldgate.records.errors import BadInput
from goldgate.records.tools import Scene
from goldgate.records.trace import Failure, Trace
from goldgate.tools.sandboxes.redirect import redirected

UNAVAILABLE = 75  # EX_TEMPFAIL
_STDERR_KEPT = 2**20


class CommandAgent(ServedAgent):
    class Options(Section):
        """A program that is started for each trial."""

        command: Annotated[list[str] | str, doc("The program and its arguments. No shell runs it.")]
        otlp: Annotated[bool, doc("Take its OpenTelemetry spans, by setting OTEL_* for it.")] = True

    def __init__(self, options: Options, surroundings: Surroundings) -> None:
        super().__init__(options, surroundings)
        command = options.command
        try:
            self._words = shlex.split(command) if isinstance(command, str) else command
        except ValueError as error:
            raise BadInput(str(error), remedy="Write it as a list.", path=("command",)) from None
        self._limit = RECORD_SIZE.value
        self._reaper = Reaper()

    async def start(self) -> None:
        program = self._words[0] if self._words else ""
        if not shutil.which(self.surroundings.root / program if os.sep in program else program):
            raise BadInput(
                f"there is no program '{program}' to run",
                remedy="Name one on PATH, or an executable file such as ./agent.sh.",
                path=("command",),
            )
        for word in self._words:  # a script may load the .env beside it
            if os.path.isfile(script := self.surroundings.root / word):
                remember_dotenv(script.parent)
        if self.options.otlp:
            self.receiver = SpanReceiver(self.strays.append)

    async def ask(
        self, given: Any, addresses: dict[str, str], scene: Scene | None, inbox: SpanInbox | None
    ) -> Trace:
        environment = _environment(addresses, scene) if addresses or inbox else agent_environment()
        timeout, started = self.surroundings.timeout_in(scene), perf_counter()
        try:
            process, output = await asyncio.get_running_loop().subprocess_exec(
                lambda: _CommandOutput(self._limit),
                *self._words,
                cwd=self.surroundings.root,
                env=inbox.redirect(environment) if inbox else environment,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            return Trace(error=f"the command did not start: {error}", failure="unavailable")
        self._reaper.watch(process.get_pid())
        try:
            stdin = cast(asyncio.WriteTransport, process.get_pipe_transport(0))
            stdin.write(encode(given) + b"\n")
            stdin.close()
            in_time = await _set_within(output.ended, timeout)
            seconds = round(perf_counter() - started, 6)
        finally:
            kill_group(process.get_pid())
            self._reaper.forget(process.get_pid())
            await _set_within(output.drained, 1)  # a daemon that it left may hold the pipes open
            process.close()
        if not in_time:
            return timed_out(timeout)
        trace = _trace_of(output, process.get_returncode() or 0)
        trace.seconds = seconds
        return trace

    async def close(self) -> None:
        self._reaper.close()
        await super().close()

    def files(self) -> list[Path]:
        return [self.surroundings.root / word for word in self._words]


class _CommandOutput(asyncio.SubprocessProtocol):
    def __init__(self, limit: int) -> None:
        self.stdout = bytearray()
        self.stderr = bytearray()
        self.ended = asyncio.Event()
        self.drained = asyncio.Event()
        self._limit = limit

    @property
    def overflowed(self) -> bool:
        return len(self.stdout) > self._limit

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr += data
            del self.stderr[:-_STDERR_KEPT]
        elif self.overflowed:
            self.ended.set()
        else:
            self.stdout += data

    def process_exited(self) -> None:
        self.ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


def _environment(addresses: dict[str, str], scene: Scene | None) -> dict[str, str]:
    sandboxes = scene.environment if scene else {}
    inherited = environment_for_loopback()
    if any(name.startswith("AWS_") for name in sandboxes):
        # Each language's SDK has more variables that would lead it back to a real account.
        inherited = {k: v for k, v in inherited.items() if not k.startswith("AWS_")}
    # The vendors' SDKs read their addresses under their own names.
    ours = {f"GOLDGATE_{k}": v for k, v in addresses.items() if k not in ADDRESS_VARIABLES}
    return redirect_sdks(redirected(inherited, sandboxes), addresses) | ours


async def _set_within(event: asyncio.Event, seconds: float) -> bool:
    try:
        async with asyncio.timeout(seconds):
            return await event.wait()
    except TimeoutError:
        return False


def _trace_of(output: _CommandOutput, code: int) -> Trace:
    if output.overflowed:
        return too_large()
    if code == 0:
        return read_stdout(output.stdout.decode(errors="replace"))
    printed = output.stderr.strip() or output.stdout[-_STDERR_KEPT:]
    last_words = summarize_failure(printed.decode(errors="replace"))
    failure: Failure = (
        "unavailable" if code == UNAVAILABLE else "crash" if code < 0 else "exception"
    )
    error = f"the command {describe_exit(code)}" + (f": {last_words}" if last_words else "")
    return Trace(error=error, failure=failure)

"""The command's end of a run on a cluster. Plan, grading and store stay here."""

import asyncio
import os
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, closing
from itertools import count
from typing import Any, TypeVar

from goldgate.agents.base import Agent
from goldgate.cluster import wire
from goldgate.cluster.bundle import BundleBuilder
from goldgate.cluster.dispatch import Dispatcher
from goldgate.cluster.local import local_cluster
from goldgate.cluster.replay import SplitReplayer
from goldgate.cluster.scheduler import THREAD, connected
from goldgate.core.atomic_write import append_line
from goldgate.core.concurrency import LoopThread
from goldgate.core.secrets import remember
from goldgate.core.values import encode
from goldgate.graders.grading import Grading
from goldgate.llm.replay import CURRENT
from goldgate.records.case import Case
from goldgate.records.trace import Trace
from goldgate.run.environment import Cluster
from goldgate.run.executor import LocalExecutor
from goldgate.run.finished_trace import mask_audit
from goldgate.run.live_calls import not_repeated
from goldgate.store.runs import Location
from goldgate.suite.config import SuiteConfig
from goldgate.tools.declared import may_have_changed_for_real, was_reported_live

T = TypeVar("T")


class DaskExecutor(LocalExecutor):
    """Runs trials on a Dask cluster.

    Dask has a thread of its own, so that a grader which blocks is not taken for a dead run.
    """

    replayer_class = SplitReplayer
    _dispatcher: Dispatcher

    def __init__(self, agent: Agent, config: SuiteConfig, grading: Grading) -> None:
        super().__init__(agent)
        self._config, self._grading = config, grading
        self._builder = BundleBuilder(config)
        self._ids = count()

    @asynccontextmanager
    async def running(
        self, cluster: Cluster, *, staged: bool, store: Location
    ) -> AsyncIterator[LocalExecutor]:
        setup, held = self._encode_setup(staged, store), AsyncExitStack()
        self._thread = LoopThread(THREAD)
        with closing(self._thread):
            try:
                await self._in_dask_thread(self._start(cluster, setup, held))
                yield self
            finally:
                await self._in_dask_thread(held.aclose())

    async def _trace(self, case: Case, repeat: int) -> Trace:
        """Run one trial remotely, noting first that it may make live calls.

        A lost worker cannot say how far it got, so such a call counts as made from the start.
        """
        calls = self.live_calls
        if calls is None or not (tools := calls.tools_of(case)):
            return await self._send(case, repeat, None)
        append_line(file := calls.file_of(case, repeat), "\n".join(tools), sync=True)
        lost = not_repeated("its worker was lost", tools, resumable=True)
        trace = await self._send(case, repeat, None if calls.may_repeat else lost)
        if not any(self._may_have_acted(case, each) for each in trace.on_each_fixture()):
            file.unlink()
        return trace

    def _may_have_acted(self, case: Case, trace: Trace) -> bool:
        tools = self._config.settings.tools, case.tools or {}
        actions = trace.actions or ()
        return bool(trace.failure) or any(
            may_have_changed_for_real(action, *tools) or was_reported_live(action, *tools)
            for action in actions
        )

    async def _send(self, case: Case, repeat: int, if_lost: Trace | None) -> Trace:
        sent, reads_state = self._builder.without_answer(case), self._grading.reads_state(case)
        repeat_live = self.live_calls is not None and self.live_calls.may_repeat
        job = wire.HostJob(next(self._ids), sent, repeat, reads_state, repeat_live)
        if isinstance(replayer := CURRENT.get(), SplitReplayer):
            job.replay = replayer.order
        done = await self._in_dask_thread(self._dispatcher.run(job.id, encode(job), if_lost))
        if isinstance(replayer, SplitReplayer) and done.replay:
            replayer.take(done.replay)
        for value, kind in done.secrets.items():
            remember(value, kind)
        mask_audit(done.trace)
        self._take_strays()
        return done.trace

    async def finish(self) -> None:
        await asyncio.gather(self._in_dask_thread(self._dispatcher.finish()), super().finish())
        self._take_strays()
        self.warnings += self._dispatcher.warnings

    def _take_strays(self) -> None:
        while self._dispatcher.strays:
            self._agent.strays.append(self._dispatcher.strays.pop(0))

    def _encode_setup(self, staged: bool, store: Location) -> bytes:
        builder, surroundings = self._builder, self._agent.surroundings
        with self._config.locate_errors():
            settings = builder.settings(
                concurrency=surroundings.concurrency, read_only=surroundings.toolbox.read_only
            )
            sent = map(builder.without_answer, self._config.cases().cases if staged else ())
            references = sorted({case.reference for case in sent if case.reference})
        bundle = builder.build(self._agent, store)
        limits = {k: v for k, v in os.environ.items() if k.startswith("GOLDGATE_MAX_")}
        recording = surroundings.toolbox.recording
        return encode(wire.HostSetup(bundle, settings, references, recording, staged, limits))

    async def _start(self, cluster: Cluster, setup: bytes, held: AsyncExitStack) -> None:
        address = cluster.address or await held.enter_async_context(local_cluster())
        surroundings = self._agent.surroundings
        self._dispatcher = Dispatcher(
            await held.enter_async_context(connected(address)),
            "goldgate.cluster.host",
            setup,
            most=surroundings.concurrency,
            rerun=not surroundings.isolate,
        )
        held.push_async_callback(self._dispatcher.close)
        await self._dispatcher.start()

    def _in_dask_thread(self, work: Coroutine[Any, Any, T]) -> "asyncio.Future[T]":
        return asyncio.wrap_future(self._thread.submit(work))

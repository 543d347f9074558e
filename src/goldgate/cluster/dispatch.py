"""Gives trials to the cluster's workers as these come and go, and each trial one result."""

import asyncio
import random
from collections import deque
from collections.abc import Coroutine
from contextlib import aclosing
from time import monotonic
from typing import Any

import msgspec

from goldgate.agents.workers.wire import Message, Stray
from goldgate.cluster import wire
from goldgate.cluster.link import Link
from goldgate.cluster.scheduler import PATIENCE, Scheduler, SchedulerLost
from goldgate.core.text import pluralize
from goldgate.records.errors import BadInput, RunStopped
from goldgate.records.trace import Trace

_LOOK_SECONDS = 0.25
# The last try is alone on its worker, so that a trial which kills workers takes no other along.
_TRIES = 3


class _Job(msgspec.Struct):
    id: int
    order: bytes
    done: "asyncio.Future[wire.HostResult]"
    if_lost: Trace | None  # its result if its worker is lost, where it must not run again
    losses: int = 0


class _Post:
    """One worker's part in the run."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.jobs: dict[int, _Job] = {}
        self.ready = False
        self.finished = asyncio.Event()

    def give(self, job: _Job) -> None:
        self.jobs[job.id] = job
        self.link.send(job.order)

    def is_reserved(self) -> bool:
        return len(self.jobs) == 1 and next(iter(self.jobs.values())).losses == _TRIES - 1


class Dispatch:
    """`host` is the module that each worker runs, and `setup` its first order."""

    def __init__(
        self, scheduler: Scheduler, host: str, setup: bytes, *, most: int, rerun: bool
    ) -> None:
        self.strays: list[str] = []
        self.warnings: list[str] = []
        self._scheduler, self._host, self._setup = scheduler, host, setup
        self._most, self._rerun = most, rerun
        self._posts: dict[str, _Post] = {}
        self._refusals: dict[str, str] = {}
        self._waiting: deque[_Job] = deque()
        self._suspects: deque[_Job] = deque()
        self._exclusive = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._results: set[asyncio.Future[wire.HostResult]] = set()
        self._failure: BaseException | None = None
        self._started = asyncio.Event()
        self._last_served = monotonic()

    async def start(self) -> None:
        """Waits for the workers that are there now, so that a wrong one stops the run unspent."""
        self._spawn(self._watch())
        await self._started.wait()
        if isinstance(self._failure, RunStopped):
            raise BadInput(str(self._failure))
        if self._failure:
            raise self._failure

    async def run(self, id: int, order: bytes, if_lost: Trace | None = None) -> wire.HostResult:
        if self._failure:
            raise self._failure
        job = _Job(id, order, asyncio.get_running_loop().create_future(), if_lost)
        self._results.add(job.done)
        self._waiting.append(job)
        self._assign()
        try:
            return await job.done
        finally:
            self._results.discard(job.done)

    async def finish(self) -> None:
        """Waits for what the agents' processes report as they end."""
        self._most = 0
        ready = [post for post in self._posts.values() if post.ready]
        for post in ready:
            post.link.send(msgspec.json.encode(wire.Finish()))
        await asyncio.gather(*(post.finished.wait() for post in ready))
        if self._failure:  # what they had to report is unknown, so the run must not pass
            raise self._failure

    async def close(self) -> None:
        """It waits for no task, since a call into Dask may swallow its cancellation."""
        self._fail(RunStopped("the run is over"))
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*(post.link.close() for post in self._posts.values()))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: "asyncio.Task[None]") -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._fail(RunStopped(str(error)) if isinstance(error, SchedulerLost) else error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(ended)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._started.set()
        for done in [*self._results]:
            if not done.done():
                done.set_exception(self._failure)
        for post in self._posts.values():
            post.finished.set()

    async def _watch(self) -> None:
        while True:
            present = await self._scheduler.workers()
            if self._failure:
                return
            for worker in self._posts.keys() - present:
                self._posts[worker].link.broken = True
            if any(post.ready for post in self._posts.values()):
                self._last_served = monotonic()
            if monotonic() - self._last_served < self._scheduler.patience:
                new = [w for w in present if w not in self._posts and w not in self._refusals]
                random.shuffle(new)  # so that small runs do not all crowd onto the same few
                for worker in new[: max(0, self._most - len(self._posts))]:
                    post = self._posts[worker] = _Post(Link(self._scheduler, worker))
                    self._spawn(self._serve(post))
            elif not self._posts:
                raise RunStopped(self._why_unserved())
            await asyncio.sleep(_LOOK_SECONDS)

    def _why_unserved(self) -> str:
        last_refusal = [*self._refusals.values()][-1:]
        return "\n".join(
            [
                f"{self._scheduler.name} has had no worker to run trials on for "
                f"{self._scheduler.patience} s",
                *(last_refusal or [f"Start some, or wait longer with {PATIENCE.setting}."]),
            ]
        )

    async def _serve(self, post: _Post) -> None:
        link = post.link
        link.send(self._setup)
        async with aclosing(link.reports(self._host)) as reports:
            async for report in reports:
                self._hear(post, report)
        was_ready, post.ready = post.ready, False
        await self._scheduler.workers()  # if it is the scheduler that went, no trial is lost
        post.finished.set()
        if not (was_ready or link.broken or link.worker in self._refusals):
            self._refuse(link.worker, "goldgate's process ended there\nSee that worker's log.")
        self._lose(post)
        await link.close()
        del self._posts[link.worker]
        self._note_start()

    def _hear(self, post: _Post, report: Message) -> None:
        if isinstance(report, wire.HostResult):
            if not (done := post.jobs.pop(report.id).done).done():
                done.set_result(report)
            self._assign()
        elif isinstance(report, Stray):
            self.strays.append(report.what)
        elif isinstance(report, wire.HostReady):
            post.ready, self._exclusive = True, report.exclusive
            self._note_start()
            self._assign()
        elif isinstance(report, wire.Failed) and post.ready:
            raise RunStopped(f"on the worker {post.link.worker}: {report.cause}")
        elif isinstance(report, wire.Failed):
            self._refuse(post.link.worker, report.cause)
        else:
            post.finished.set()

    def _note_start(self) -> None:
        if self._posts and all(post.ready for post in self._posts.values()):
            self._started.set()

    def _refuse(self, worker: str, cause: str) -> None:
        refusal = self._refusals[worker] = f"the worker {worker} cannot run this suite: {cause}"
        if not self._started.is_set():
            raise RunStopped(refusal)
        self.warnings.append("Went on without a worker, as " + refusal.partition("\n")[0])

    def _lose(self, post: _Post) -> None:
        worker, again = post.link.worker, 0
        for job in post.jobs.values():
            job.losses += 1
            if self._rerun and not job.if_lost and job.losses < _TRIES:
                again += 1
                (self._suspects if job.losses == _TRIES - 1 else self._waiting).append(job)
            elif not job.done.done():
                why = f"on each of {_TRIES} tries" if self._rerun else "and `isolate` bars a rerun"
                trace = Trace(failure="harness", error=f"its worker was lost {why}")
                job.done.set_result(wire.HostResult(job.id, job.if_lost or trace, {}))
        if post.jobs:
            self.warnings.append(
                f"Lost the worker {worker} with {pluralize(len(post.jobs), 'trial')} in flight; "
                f"{again:,} ran again."
            )
        self._assign()

    def _assign(self) -> None:
        if self._failure or not (self._waiting or self._suspects):
            return
        posts = [post for post in self._posts.values() if post.ready]
        if self._exclusive:
            posts = sorted(posts, key=lambda post: not post.jobs)[:1]
        free = sorted((p for p in posts if not p.is_reserved()), key=lambda post: len(post.jobs))
        while self._suspects and free and not free[0].jobs:
            free.pop(0).give(self._suspects.popleft())
        if self._suspects and len(free) == len(posts):
            del free[:1]  # it is left to empty
        while self._waiting and free:
            min(free, key=lambda post: len(post.jobs)).give(self._waiting.popleft())

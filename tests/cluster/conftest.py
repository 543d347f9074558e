import json
import os
import subprocess
import sys
import time

import psutil
import pytest

QUIET_ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def _wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Cluster:
    """Dask's own scheduler and worker commands, each in a process, in a folder of their own."""

    def __init__(self, folder, env=None):
        self.folder, self.workers, self._all = folder, [], []
        self.temporary = folder / "tmp"
        self.temporary.mkdir(parents=True)
        self._env = os.environ | {"TMPDIR": str(self.temporary)} | (env or {})
        card = folder / "scheduler.json"
        self.scheduler, _ = self._start("scheduler", "--port", "0", "--scheduler-file", card)
        _wait_until(lambda: card.exists() and card.read_text().endswith("}"))
        self.address = json.loads(card.read_text())["address"]
        self.engine = "dask://" + self.address.partition("://")[2]
        self.flags = ["--engine", self.engine]

    def add(self, number=1, env=None):
        words = ["worker", self.address, "--nthreads", "1", "--no-nanny"]
        for process, log in [self._start(*words, env=env) for _ in range(number)]:
            _wait_until(lambda log=log: "Registered to" in log.read_text())
            self.workers.append(process)
        return self

    def is_clean(self):
        running = [psutil.Process(each.pid) for each in self.workers if each.poll() is None]
        left = [each for worker in running for each in worker.children(recursive=True)]
        return not left and not list(self.temporary.glob("goldgate-*"))

    def close(self):
        for process in self._all:
            process.kill()
            process.wait()

    def _start(self, kind, *words, env=None):
        log = self.folder / f"{kind}-{len(self._all)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", f"distributed.cli.dask_{kind}", *words, *QUIET_ON_LOOPBACK],
                cwd=self.folder,
                env=self._env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self._all.append(process)
        return process, log


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two workers, for tests that leave them standing."""
    env = {"WORKER_ONLY_TOKEN": "w0rker-s3cret-value", "OPENAI_API_KEY": "dummy-on-the-worker"}
    started = Cluster(tmp_path_factory.mktemp("cluster"), env)
    try:
        yield started.add(2)
    finally:
        started.close()


@pytest.fixture
def new_cluster(tmp_path_factory):
    started = []

    def start(env=None):
        started.append(Cluster(tmp_path_factory.mktemp("cluster"), env))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def wait_until():
    return _wait_until


@pytest.fixture
def suite(project):
    """Writes a suite whose agent, `handle`, is right when it returns its input."""

    def write(code, inputs, **keys):
        project.write("agent.py", code)
        cases = [{"id": str(each), "input": each, "expected": each} for each in inputs]
        base = {"agent": "agent.py:handle", "graders": ["equals"], "cases": cases}
        project.write("goldgate.yaml", base | keys)

    return write

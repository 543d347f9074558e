import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ.pop("GOLDGATE_STORE", None)  # tests never write to a developer's own store

# A shell's background job ignores Ctrl-C, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

sys.path.append(str(Path(__file__).parent))  # for `from vendor import ...`

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_collection_modifyitems(config, items):
    if not (os.environ.get("CI") or config.option.markexpr):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="slow: runs in CI, or with -m slow"))


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return SHARED_DATA


@pytest.fixture(scope="session")
def postgres_url():
    url = os.environ.get("GOLDGATE_TEST_POSTGRES")
    if not url:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("there is no PostgreSQL to test on; in bash: source .ci/postgres.sh")
    return url


@pytest.fixture(scope="session")
def bubblewrap():
    probe = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    if not shutil.which("bwrap") or subprocess.run(probe, capture_output=True).returncode:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("bubblewrap is not installed, or may not make namespaces here")


@pytest.fixture
def node_modules():
    """The folder with the Vercel AI SDK, once `node` is known to run TypeScript."""
    folder = Path(__file__).parent / "frameworks" / "routes" / "node_modules"
    check = ["node", "-e", "process.exit(process.features.typescript ? 0 : 1)"]
    if not (shutil.which("node") and folder.is_dir() and subprocess.call(check) == 0):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("Node.js or the Vercel AI SDK is not installed; in bash: source .ci/node.sh")
    return folder


class Project:
    """A throwaway folder in which the real command runs."""

    def __init__(self, root):
        self.root = root

    def write(self, name, content):
        """Text is dedented; anything else is written as JSON, which YAML files accept too."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(content) if isinstance(content, str) else json.dumps(content)
        path.write_text(text, encoding="utf-8")
        return path

    def start(self, *args, env=None, **options):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GITHUB_", "CI_"))}
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "goldgate", *map(str, args)],
            cwd=self.root,
            env=inherited | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def run(self, *args, code=None, timeout=180, **options):
        with self.start(*args, **options) as process:
            try:
                out, err = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert "Traceback" not in err, err
        assert code is None or process.returncode == code, f"exit {process.returncode}\n{out}{err}"
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def vendor(monkeypatch):
    """A stand-in for both vendors on loopback. Keys from outside give way to a dummy."""
    from vendor import KEY, Vendor

    for name in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{name}_API_KEY", KEY)
        monkeypatch.delenv(f"{name}_BASE_URL", raising=False)
    with Vendor() as server:
        yield server

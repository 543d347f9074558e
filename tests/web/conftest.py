import os
import re
import shutil
import signal
from contextlib import contextmanager

import pytest
from stores import location, relay, shared, store  # noqa: F401


@pytest.fixture
def browser():
    """Chromium, through Playwright. A test that takes it is marked slow."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    opened, errors = browser.new_page(viewport={"width": 1200, "height": 720}), []
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    assert errors == []


@pytest.fixture
def serving(project, location):  # noqa: F811
    """`with serving(*flags) as url:` runs the real command in the project, on a free port."""

    @contextmanager
    def serve(*flags, env=None):
        with project.start("serve", "--port", "0", *flags, env=env) as process:
            try:
                found = re.search(r"http://[^\s/]+", process.stdout.readline())
                assert found, process.stderr.read()
                yield found[0]
                process.send_signal(signal.SIGINT)
                assert "Traceback" not in process.communicate(timeout=60)[1]
                assert process.returncode == 130
            finally:
                process.kill()

    return serve

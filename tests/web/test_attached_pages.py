"""Attached files on the pages: a picture shows, and nothing in a file can run."""

import base64
from urllib.request import urlopen

import pytest

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
SVG = '<svg xmlns="http://www.w3.org/2000/svg"><script>document.title = "ran"</script></svg>'


@pytest.mark.slow
def test_a_picture_shows_and_markup_stays_text(project, serving, browser):
    (project.root / "a.png").write_bytes(PNG)
    project.write('"><b>.png', SVG)
    project.write("agent.py", "def run(files):\n    return 'no'")
    files = [{"$file": "a.png"}, {"$file": '"><b>.png'}]
    cases = [{"id": name, "input": files, "expected": "yes"} for name in "ab"]
    suite = {"name": "s", "agent": "agent.py:run", "graders": ["equals"], "cases": cases}
    project.write("goldgate.yaml", suite)
    run = project.json("run", "--html", "report.html")["run"]
    report = project.root / "report.html"
    assert report.read_text().count(base64.b64encode(PNG).decode()) == 1

    page = browser.new_page()
    with serving() as url:
        for address in (f"{report.as_uri()}#trial-1", f"{url}/runs/{run}/cases/1"):
            page.goto(address)
            assert (
                page.locator(".file img").evaluate("i => i.decode().then(() => i.naturalWidth)")
                == 1
            )
            assert page.locator(".file pre").inner_text() == SVG
            assert page.locator(".file a").last.inner_text() == '"><b>.png'
        with urlopen(url + page.locator(".file a").last.get_attribute("href")) as reply:
            assert reply.headers["Content-Type"] == "application/octet-stream"
            assert reply.headers["Content-Disposition"] == "attachment"

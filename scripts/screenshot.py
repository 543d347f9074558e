"""Draws docs/img/demo.svg and run.png from the demo's last run, and app.png from `demo --serve`.

Run it with the Python that has goldgate installed: .venv/bin/python scripts/screenshot.py
The last two need Playwright, and Chromium on PATH.
"""

import io
import json
import os
import pty
import shutil
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from goldgate.examples.demo import STEPS, DemoStep, serve_model, write_examples

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "img" / "demo.svg"
APP_PICTURE = PICTURE.with_name("app.png")
RUN_PICTURE = PICTURE.with_name("run.png")
COLUMNS = 100
THEME = TerminalTheme(
    background=(24, 26, 32),
    foreground=(222, 225, 230),
    normal=[
        (24, 26, 32),
        (255, 112, 112),
        (112, 214, 132),
        (236, 198, 96),
        (116, 170, 255),
        (206, 146, 250),
        (100, 206, 218),
        (222, 225, 230),
    ],
)
# Rich's own template loads a web font.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" role="img" xmlns="http://www.w3.org/2000/svg">
<title>goldgate blocks a version of an agent, and says why</title>
<style>
.{unique_id}-matrix {{
    font-family: ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace;
    font-size: {char_height}px;
}}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g>
</g>
</svg>
"""


def output_on_a_terminal(step: DemoStep, folder: Path) -> str:
    """Stdout with its colours. The progress bar, on stderr, is left out."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (50, COLUMNS))
    shown = b""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "goldgate", *step.args],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if name != "NO_COLOR"},
        stdout=terminal,
        stderr=subprocess.DEVNULL,
    ) as process:
        os.close(terminal)
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(screen, 65536):
                shown += chunk
    os.close(screen)
    if process.returncode != step.exit_code:
        sys.exit(f"`{step.command}` exited with {process.returncode}; try `goldgate demo`")
    return shown.decode().replace("\r\n", "\n").rstrip()


def draw_demo() -> None:
    with TemporaryDirectory() as scratch:
        write_examples(folder := Path(scratch))
        for step in STEPS:
            with serve_model(step, folder):
                output = output_on_a_terminal(step, folder / step.folder)
        photograph(
            ["serve", "--port", "0"], "See the newest gated run", RUN_PICTURE, folder / step.folder
        )
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text(f"$ {step.command}", style="bold"))
    console.print(Text.from_ansi(output))
    svg = console.export_svg(title="", theme=THEME, code_format=TEMPLATE, unique_id="demo")
    PICTURE.write_text(svg, encoding="utf-8")
    print(f"Wrote {PICTURE}")


def photograph(args: list[str], link: str, picture: Path, folder: Path | None = None) -> None:
    """Start the app with these arguments, follow the link, and save what the page shows."""
    command = [sys.executable, "-P", "-m", "goldgate", *args, "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (server.stdout and (line := server.stdout.readline())):
                sys.exit("the app did not start; try `goldgate demo --serve`")
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(
                    viewport={"width": 1200, "height": 690 if picture == APP_PICTURE else 800}
                )
                page.goto(json.loads(line)["url"])
                reply = page.goto(
                    page.get_by_role("link", name=link, exact=True).evaluate("a => a.href")
                )
                if not (reply and reply.ok):
                    sys.exit("the page did not load; try `goldgate demo --serve`")
                page.screenshot(path=picture)
        finally:
            server.terminate()
    print(f"Wrote {picture}")


if __name__ == "__main__":
    draw_demo()
    photograph(["demo", "--serve"], "Production", APP_PICTURE)

"""What the steps tell GitHub's runner, and what it tells them."""

import json
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Through these files, users' code could set the outputs or change the later steps.
_WITHHELD = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY")


def event() -> dict[str, Any]:
    path = os.environ.get("GITHUB_EVENT_PATH")
    return json.loads(Path(path).read_bytes()) if path else {}


def child_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _WITHHELD}


def set_outputs(values: dict[str, object]) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        file.writelines(f"{name}={value}\n" for name, value in values.items())


def log(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def annotate(level: str, message: str) -> None:
    escaped = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    log(f"::{level} title=goldgate::{escaped}\n".encode(errors="replace"))


@contextmanager
def commands_stopped() -> Iterator[None]:
    """The runner would obey a line such as `::add-mask::` in what an agent prints."""
    token = secrets.token_hex(16)
    log(f"::stop-commands::{token}\n".encode())
    try:
        yield
    finally:
        log(f"\n::{token}::\n".encode())

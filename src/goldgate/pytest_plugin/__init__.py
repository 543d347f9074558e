"""Shows suites as pytest tests. Every pytest session loads this, so it imports next to nothing."""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: "pytest.Parser") -> None:
    add = parser.getgroup("goldgate").addoption
    add("--goldgate-store", metavar="PATH_OR_URL", help="Where to keep runs.")
    add("--goldgate-repeats", metavar="N", type=_repeats, help="Trials a case.")
    add("--goldgate-engine", metavar="ENGINE", help="local, dask, or dask://HOST:PORT.")
    add(
        "--goldgate-accept-changes",
        action="store_true",
        help="Accept edited or deleted cases, changed graders and a looser gate.",
    )
    add(
        "--goldgate-accept",
        metavar="ID",
        action="append",
        default=[],
        help="Accept the one change to the test that is listed with this id.",
    )
    add("--goldgate-no-replay", action="store_true", help="Replay no model call of the baseline.")
    parser.addini(
        "goldgate_files",
        "Names of the suite files to collect. Leave it empty to run suites only when named.",
        type="args",
        default=["goldgate.yaml", "goldgate.yml", "*.goldgate.yaml", "*.goldgate.yml"],
    )


def pytest_configure(config: "pytest.Config") -> None:
    import pytest

    # Where suites cannot run, other tests still must.
    if os.name != "posix" or not hasattr(pytest, "version_tuple"):  # it came with pytest 7
        return
    finder = _NotRewritten()
    sys.meta_path.insert(0, finder)
    config.add_cleanup(lambda: sys.meta_path.remove(finder) if finder in sys.meta_path else None)

    from goldgate.pytest_plugin.hooks import SuiteHooks

    config.addinivalue_line("markers", "goldgate: a case of a goldgate suite, or its gate")
    config.addinivalue_line("markers", "golden: a goldgate case that must always pass")
    config.pluginmanager.register(SuiteHooks(config), "goldgate-suites")


class _NotRewritten:
    """An import finder that keeps pytest from compiling our modules anew to explain asserts."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("goldgate.") else None


def _repeats(text: str) -> int:
    from argparse import ArgumentTypeError

    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError("give a whole number from 1 up")
    return int(text)

"""The file of saved calibrations."""

import os
from pathlib import Path

import msgspec

from goldgate.core.atomic_write import write_atomically
from goldgate.core.secrets import redact
from goldgate.core.shapes import convert
from goldgate.core.values import encode
from goldgate.files.text import read_text
from goldgate.files.versioned import FileFormat, open_versioned
from goldgate.records.calibration import CALIBRATION_FORMAT, Calibrations, SavedGrader

_RENEW = "Restore it from version control, or delete it and run: goldgate calibrate --save"
_FORMAT = FileFormat("calibration", CALIBRATION_FORMAT, _RENEW)


def read_calibrations(path: Path) -> dict[str, SavedGrader]:
    """By grader's name. Empty if there is no file."""
    if not os.path.exists(path):
        return {}
    with open_versioned(read_text(path).encode(), _FORMAT, file=str(path)) as value:
        return convert(value, Calibrations).graders


def write_calibrations(graders: dict[str, SavedGrader], path: Path) -> None:
    document = encode(Calibrations(graders=dict(sorted(graders.items()))))
    write_atomically(path, redact(msgspec.json.format(document).decode()).encode() + b"\n")

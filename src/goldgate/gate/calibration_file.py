"""The file of saved calibrations."""

import os
from pathlib import Path

import msgspec

from goldgate.core.atomic_write import write_atomically
from goldgate.core.secrets import redact
from goldgate.core.shapes import convert
from goldgate.core.values import encode
from goldgate.files.documents import read_document
from goldgate.records.calibration import CALIBRATION_FORMAT, Calibrations, SavedGrader
from goldgate.records.errors import BadInput

_RENEW = "Restore it from version control, or delete it and run: goldgate calibrate --save"
_UPGRADE = "Upgrade goldgate."


def read_calibrations(path: Path) -> dict[str, SavedGrader]:
    """By grader's name. Empty if there is no file."""
    if not os.path.exists(path):
        return {}
    try:
        document = read_document(path)
        with document.locate_errors():
            version = document.data.get("format") if isinstance(document.data, dict) else None
            if type(version) is not int or version < 1:
                raise BadInput("this is not a calibration: it has no `format` number")
            if version > CALIBRATION_FORMAT:
                raise BadInput("a newer goldgate wrote this calibration", remedy=_UPGRADE)
            return convert(document.data, Calibrations).graders
    except BadInput as error:
        if error.remedy != _UPGRADE:  # figures are measured, so never advise editing one
            error.remedy = _RENEW
        raise


def write_calibrations(graders: dict[str, SavedGrader], path: Path) -> None:
    document = encode(Calibrations(graders=dict(sorted(graders.items()))))
    write_atomically(path, redact(msgspec.json.format(document).decode()).encode() + b"\n")

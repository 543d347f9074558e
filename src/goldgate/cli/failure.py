"""Turns an exception into a message and an exit code."""

import errno
import os
import sys
import traceback

import click

from goldgate.cli.own_files import report_no_verdict
from goldgate.cli.printing import print_json
from goldgate.core.secrets import redact
from goldgate.core.text import printable
from goldgate.records.errors import BAD_INPUT, INCONCLUSIVE, OUR_BUG, BadInput, RunStopped, describe


def explain(error: Exception) -> int:
    """Print the error with its remedy, and return its exit code."""
    if isinstance(error, BadInput | RunStopped):
        code = BAD_INPUT if isinstance(error, BadInput) else INCONCLUSIVE
        message = str(error)
    elif isinstance(error, OSError) and error.filename:
        code = BAD_INPUT
        message = f"{error.filename}: {error.strerror}\nCheck the path, its rights and free space."
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        code = INCONCLUSIVE
        message = f"the output cannot be written: {error.strerror}\nFree some space."
    else:
        code = OUR_BUG
        message = f"this is a bug in goldgate: {describe(error)}\n"
        if os.environ.get("GOLDGATE_DEBUG"):
            message += "".join(traceback.format_exception(error))
        else:
            message += "Set GOLDGATE_DEBUG=1 to see where, and please report it."
    message = redact(message)
    shown = printable(message, keep_lines=True).replace("\n", "\n  ")
    click.echo(f"{click.style('Error:', fg='red', bold=True)} {shown}", err=True)
    return tell_failure(message, code, error.file if isinstance(error, BadInput) else None)


def tell_failure(message: str, code: int, culprit: str | None = None) -> int:
    """Put the message in the reports and the JSON that were asked for, and return the code.

    `culprit` is the file that the message is about, which is left as it is.
    """
    report_no_verdict(message, spare=culprit)
    try:
        if "--json" in sys.argv:
            print_json({"error": printable(message, keep_lines=True), "exit_code": code})
        sys.stdout.flush()
    except OSError:  # or Python's own last flush would fail too, and change the exit code
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    return code

"""Tells goldgate's own outputs from other files, and keeps an old report from outliving a run."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from goldgate.core.atomic_write import is_stream, write_atomically
from goldgate.files.text import decode
from goldgate.records.errors import BadInput

JOB_SUMMARY = "GITHUB_STEP_SUMMARY"
_REPORTS = ("junit", "markdown", "html")
_HEAD = 64 * 1024
# How the file of each flag begins, in this release and in earlier ones.
_BEGINNINGS = {
    "junit": r'<\?xml [^>]*>\n<testsuites [^>]*>\n<testsuite name="[^"]*\.(gate|cases)"[^>]*>\n'
    r'<properties>\n<property name="(run|decision)"',
    "markdown": r"## (\S+ )?(DEPLOY (ALLOWED|BLOCKED)|CHECKS FAILED|INCONCLUSIVE|NOT GATED"
    r"|NO VERDICT): `",
    "html": r"(?s)\s*<!doctype html>.*\"default-src 'none'.* · goldgate</title>",
    "csv": r'"case","repeat","outcome","tags",.*"rerun","run"\r?\n',
    "jsonl": r'\{"format":\d+,"case":".*?","repeat":\d+,"outcome":',
    "export": r'\{"goldgate_audit":',
}


def may_replace(flag: str, path: str) -> bool:
    """Return whether the flag's output would destroy nothing but an earlier output of its kind."""
    if not os.path.isfile(path) or is_stream(path):
        return True
    if is_job_summary(path):  # it is added to
        return flag == "markdown"
    with open(path, "rb") as file:
        head = decode(file.read(_HEAD), lenient=True).text
    return not head.strip() or bool(re.match(_BEGINNINGS[flag], head))


def is_job_summary(path: str) -> bool:
    shared = os.environ.get(JOB_SUMMARY)
    return bool(shared and os.path.realpath(path) == os.path.realpath(shared))


def withdraw_reports() -> None:
    """Overwrite the earlier run's reports now, so that a killed run leaves no stale verdict."""
    for flag, path in _named_reports().items():
        added_to = is_stream(path) or is_job_summary(path)
        if not added_to and os.path.isfile(path) and os.path.getsize(path):
            _write(flag, path, None)


def report_no_verdict(error: str, spare: str | None = None) -> None:
    """Write the error to each report that the command line names, but for the file `spare`."""
    for flag, path in _named_reports().items():
        if path != spare:
            _write(flag, path, error)


def _write(flag: str, path: str, error: str | None) -> None:
    from goldgate.report.no_verdict import NOT_ENDED, no_verdict_report

    report = no_verdict_report(flag, error or NOT_ENDED)
    with suppress(BadInput, OSError):  # the command itself refuses a file that it cannot write
        if flag == "markdown" and is_job_summary(path):
            with open(path, "ab") as file:
                file.write(b"\n" + report)
        elif may_replace(flag, path) and not _is_named_pipe(path):
            write_atomically(path, report)


def _is_named_pipe(path: str) -> bool:
    """Return whether it is a named pipe, whose opening would wait for a reader."""
    return Path(path).is_fifo() and not path.startswith("/dev/")


def _named_reports() -> dict[str, str]:
    """Return each report's file. Click tells nothing of a command line that it refuses."""
    words, named = sys.argv[1:], {}
    for word, following in zip(words, [*words[1:], ""], strict=True):
        flag, equals, value = word.partition("=")
        path = value if equals else following
        if flag.startswith("--") and flag[2:] in _REPORTS and path[:1] not in ("", "-"):
            named[flag[2:]] = path
    return {} if {"-h", "--help"}.intersection(words) else named

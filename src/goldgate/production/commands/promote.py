"""goldgate promote"""

import os
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from goldgate.cli.command import Output, subcommand, wants_json
from goldgate.cli.printing import print_lines, stdout_kept_clean
from goldgate.core.text import pluralize, printable
from goldgate.production.promotion.promoter import (
    Advice,
    AlreadyPromoted,
    PromotedCase,
    Promoter,
    write_cases,
)
from goldgate.production.promotion.right_calls import read_call
from goldgate.production.right_answer import read_expected
from goldgate.records.errors import BadInput
from goldgate.suite.config import open_production

_FILE = click.Path(path_type=Path)


@subcommand(own_stdout=True)  # it shows the cases before it asks
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--suite", "suite_file", metavar="FILE", help="The suite. Default: goldgate.yaml.")
@click.option("--reviewed", is_flag=True, help="Take every reviewed trace.")
@click.option("--run", "run_id", metavar="RUN", help="The ids are cases of this stored run.")
@click.option("--expected", metavar="VALUE", help="The right answer, as JSON or as text.")
@click.option(
    "--call",
    "calls",
    metavar="CALL",
    multiple=True,
    help="""The right call: 'pay {"amount": 90}'.""",
)
@click.option("--no-call", is_flag=True, help="The wrong call should not have been made at all.")
@click.option("--reason", metavar="TEXT", help="Why the case must always pass.")
@click.option("--inputs", metavar="FILE", type=_FILE, help="Cases or incidents, joined by id.")
@click.option(
    "--into", metavar="FILE", type=_FILE, help="The case file. Default: the suite's first."
)
@click.option("--keep", metavar="KEY", multiple=True, help="Keep this key's values, or this text.")
@click.option("--mask", metavar="KEY", multiple=True, help="Mask this key's values, or this text.")
@click.option("--yes", is_flag=True, help="Write without asking.")
@click.option("--dry-run", is_flag=True, help="Show the cases, and write nothing.")
def command(
    ids: tuple[str, ...],
    suite_file: str | None,
    reviewed: bool,
    run_id: str | None,
    expected: str | None,
    calls: tuple[str, ...],
    no_call: bool,
    reason: str | None,
    inputs: Path | None,
    into: Path | None,
    keep: tuple[str, ...],
    mask: tuple[str, ...],
    yes: bool,
    dry_run: bool,
    store: str | None,
) -> Output:
    """Turn a production trace into a case.

    A good trace becomes a golden case, and a bad one a case that expects the correction. It is
    pseudonymised, checked and shown before it is written. With no terminal to ask on and no
    --yes, nothing is written and the exit code is 2.
    """
    if reviewed == bool(ids) or (reviewed and run_id):
        raise click.UsageError("Name the traces to promote, or give --reviewed, but not both.")
    if (expected is not None or calls or no_call) and len(ids) != 1:
        raise click.UsageError("--expected, --call and --no-call go with one id.")
    if calls and no_call:
        raise click.UsageError("Give --call or --no-call, but not both.")
    if run_id and (keep or mask or inputs):
        raise click.UsageError("--keep, --mask and --inputs are for production traces.")
    right_calls = list(map(read_call, calls)) if calls or no_call else None
    advice = Advice(expected=_read_expected(expected), calls=right_calls, reason=reason)
    config, opened = open_production(suite_file, store)
    with (
        stdout_kept_clean(),
        closing(
            Promoter(config, opened, into=into, inputs=inputs, keep=keep, mask=mask)
        ) as promoter,
    ):
        drafts, skipped = promoter.draft_reviewed(reason) if reviewed else ([], [])
        for id in dict.fromkeys(ids):
            try:
                drafts.append(
                    promoter.draft_trial(run_id, id, advice)
                    if run_id
                    else promoter.draft_trace(id, advice)
                )
            except AlreadyPromoted as error:
                skipped.append((id, error.reason))
    if not wants_json():
        print_lines(map(printable, _preview(drafts, skipped)))
    can_ask = not wants_json() and sys.stdin.isatty()
    wanted = bool(drafts) and not dry_run
    written = wanted and (yes or (can_ask and click.confirm(f"Add {_describe_addition(drafts)}?")))
    if written:
        write_cases(config, opened, *drafts)
    record = {
        "written": written,
        "file": os.path.relpath(drafts[0].file) if drafts else None,
        "cases": [each.case for each in drafts],
        "warnings": [f"{d.case['id']}: {text}" for d in drafts for text in d.warnings],
        "skipped": [{"id": id, "reason": why} for id, why in skipped],
    }
    lines = [
        printable(f"Added {_describe_addition(drafts)}.") if written else "Nothing was written."
    ]
    if wanted and not written and not can_ask:
        note = f"To add {_describe_addition(drafts)}, run this again with --yes."
        return Output(record, lines, "bad input", notes=[note])
    # Else a weekly job could add nothing for ever, and nobody would notice.
    all_refused = not drafts and 0 < promoter.refused == len(skipped)
    return Output(record, lines, "bad input" if all_refused else "pass")


def _read_expected(text: str | None) -> Any:
    if text is None:
        return None
    value = read_expected(text)
    if value is None or value == "":
        raise BadInput("--expected is empty", remedy="Give the answer that would have been right.")
    return value


def _describe_addition(drafts: list[PromotedCase]) -> str:
    return f"{pluralize(len(drafts), 'case')} to {os.path.relpath(drafts[0].file)}"


def _preview(drafts: list[PromotedCase], skipped: list[tuple[str, str]]) -> Iterator[str]:
    for each in drafts:
        yield from each.yaml.splitlines()
        yield from (f"# {warning}" for warning in each.warnings)
        yield ""
    yield from (f"Skipped {id}: {why}." for id, why in skipped)
    if not drafts and not skipped:
        yield "No trace has been reviewed yet. Review some with: goldgate serve"

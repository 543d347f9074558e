"""`goldgate draft`: has a model draft cases, or accepts drafts."""

import asyncio
import shlex
from collections.abc import Iterator
from pathlib import Path

import click

from goldgate.cli.asking import MODEL_LABELLED, choose_model, model_options, spending_lines
from goldgate.cli.command import Output, subcommand
from goldgate.cli.options import split_names
from goldgate.core.text import pluralize, preview, printable, shorten
from goldgate.drafts.drafts import Drafted, accept_drafts, draft_cases
from goldgate.drafts.writer import KINDS
from goldgate.records.results import Selection
from goldgate.suite.config import DEFAULT_FILE, SuiteConfig


@subcommand()
@click.argument("names", metavar="[SUITE] [--accept ID...]", nargs=-1)
@model_options
@click.option("--case", "ids", metavar="ID", multiple=True, help="Vary this case, or glob.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Vary the cases with this tag.")
@click.option("--kind", type=click.Choice(KINDS), help="Only this kind. Default: both.")
@click.option(
    "--count",
    "number",
    type=click.IntRange(1, 20),
    metavar="N",
    default=1,
    help="Drafts of each kind for each case. Default: 1.",
)
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    default=20,
    help="The most cases to vary. Default: 20.",
)
@click.option("--accept", "accepting", is_flag=True, help="Move the named drafts into the suite.")
@click.option(
    "--into",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="The case file that takes them. Default: that of each one's source case.",
)
def command(
    names: tuple[str, ...],
    model: str | None,
    base_url: str | None,
    api_key_env: str | None,
    ids: tuple[str, ...],
    tags: tuple[str, ...],
    kind: str | None,
    number: int,
    limit: int,
    accepting: bool,
    into: Path | None,
    store: str | None,
) -> Output:
    """Have a model draft paraphrases and edge cases of the suite's cases, or accept drafts.

    Drafts are marked model-labelled, and wait in a file beside the suite. No run counts one until
    it is accepted. The exit code is 0, or 3 if the model gave nothing usable for some case.
    """
    suite_file, drafts = split_names(names)
    if accepting and (not drafts or model or ids or tags or kind):
        raise click.UsageError("--accept takes the ids of drafts, and no option for drafting.")
    if not accepting and (drafts or into):
        raise click.UsageError("Ids and --into go with --accept. To choose cases, use --case.")
    config = SuiteConfig.read(Path(suite_file or DEFAULT_FILE))
    if accepting:
        moved_to = accept_drafts(config, drafts, into)
        moved = [printable(f"Moved {name} to {file}.") for name, file in moved_to.items()]
        return Output({"accepted": moved_to}, moved)
    drafted = asyncio.run(
        draft_cases(
            config,
            choose_model(model, base_url, api_key_env),
            selection=Selection(ids=list(ids), tags=list(tags)),
            kinds=(kind,) if kind else KINDS,
            number=number,
            limit=limit,
            store=store,
        )
    )
    decision = "inconclusive" if drafted.failures else "pass"
    return Output(drafted, map(printable, _lines(drafted, suite_file)), decision)


def _lines(drafted: Drafted, suite_file: str | None) -> Iterator[str]:
    if drafted.drafts:
        yield (
            f"Added {pluralize(len(drafted.drafts), f'{MODEL_LABELLED} draft')} to {drafted.file}:"
        )
    else:
        yield "No draft was added."
    for entry in drafted.drafts:
        yield f"  {entry['id']}  {preview(entry['input'])}"
    for failure in drafted.failures:
        yield f"No {failure['kind']} draft of {failure['case']}: {shorten(failure['error'], 300)}"
    yield from drafted.warnings
    yield from spending_lines(drafted.usage)
    if drafted.drafts:
        words = ["goldgate", "draft", *filter(None, [suite_file]), "--accept"]
        yield f"No run counts them yet. Check what each expects, then: {shlex.join(words)} ID..."

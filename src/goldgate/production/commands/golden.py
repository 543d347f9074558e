"""goldgate golden"""

from pathlib import Path

import click

from goldgate.cli.command import Output, subcommand
from goldgate.files.spellings import read_flag
from goldgate.production import golden
from goldgate.production.golden_output import golden_lines, review_lines
from goldgate.production.golden_records import REASONS
from goldgate.records.errors import suggest
from goldgate.suite.config import DEFAULT_FILE, SuiteConfig

_ACTIONS = ("list", "add", "retire", "review")


@subcommand()
@click.argument("names", metavar="[SUITE] [list | add ID... | retire ID... | review]", nargs=-1)
@click.option("--reason", metavar="WHY", help=f"For add: {', '.join(REASONS)}, or your own words.")
@click.option("--review-by", metavar="DATE", help="For add. Default: in a quarter.")
def command(
    names: tuple[str, ...],
    reason: str | None,
    review_by: str | None,
    store: str | None,
) -> Output:
    """List, add, retire and review golden cases.

    `review` is the quarterly check. It exits with 1 if production fails in a way that no case
    covers, or a golden case is stale or overdue.
    """
    words = list(names)
    file = next((word for word in words[:2] if word.endswith((".yaml", ".yml", ".json"))), None)
    if file:
        words.remove(file)
    action, *ids = words or ["list"]
    if action not in _ACTIONS:
        raise click.UsageError(f"Unknown action '{action}'. {suggest(action, _ACTIONS)}")
    if bool(ids) != (action in ("add", "retire")):
        raise click.UsageError("add and retire take the ids of cases; list and review take none.")
    if action == "add" and not (reason and isinstance(read_flag(reason), str)):
        raise click.UsageError(f"Say why with --reason: {', '.join(REASONS)}, or your own words.")
    config = SuiteConfig.read(Path(file or DEFAULT_FILE))
    if action == "review":
        found = golden.review(config, config.open_store(store))
        decision = "block" if found.uncovered or found.stale or found.overdue else "pass"
        return Output(found, review_lines(found), decision)
    if action == "add":
        title, listed = "Now golden", golden.add(config, ids, str(reason), review_by)
    elif action == "retire":
        title, listed = "Now ordinary", golden.retire(config, ids)
    else:
        title, listed = "Golden cases", golden.goldens(config)
    return Output({"goldens": listed}, golden_lines(title, listed))

"""goldgate diagnose"""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from goldgate.cli.advice import chosen_model, model_options, spending_lines
from goldgate.cli.command import Output, subcommand
from goldgate.cli.options import suite_and_run, suite_and_run_arguments
from goldgate.core.text import pluralize, printable, shorten
from goldgate.diagnose.diagnose import Diagnoses, diagnose
from goldgate.suite.config import DEFAULT_FILE, SuiteConfig

_SHOWN_A_CAUSE = 10


@subcommand()
@suite_and_run_arguments
@model_options
def command(
    names: tuple[str, ...],
    model: str | None,
    base_url: str | None,
    api_key_env: str | None,
    store: str | None,
) -> Output:
    """Have a model suggest a cause and a fix for each failure of a run, by default the newest.

    The causes are the suite's `causes`. No grade changes, and replies are cached. The exit code
    is 0, or 3 if some failure got no suggestion.
    """
    suite_file, run_id = suite_and_run(names)
    settings = chosen_model(model, base_url, api_key_env)
    config = SuiteConfig.read(Path(suite_file or DEFAULT_FILE))
    found = asyncio.run(diagnose(config, settings, run_id, store=store))
    decision = "inconclusive" if any(each.error for each in found.diagnoses) else "pass"
    return Output(found, map(printable, _lines(found)), decision)


def _lines(found: Diagnoses) -> Iterator[str]:
    if not found.diagnoses:
        yield f"Run {found.run} has no failure to diagnose."
    else:
        yield f"Run {found.run}: {pluralize(len(found.diagnoses), 'failure')}."
        yield f"The causes are {found.labels}, by {found.model}. No grade has changed."
    for cause in [*sorted(found.causes, key=lambda name: -found.causes[name]), None]:
        if group := [each for each in found.diagnoses if each.cause == cause]:
            yield from ("", f"{cause or 'no suggestion'}: {len(group):,}")
        for each in group[:_SHOWN_A_CAUSE]:
            name = shorten(each.case, 60) + (f" (repeat {each.repeat})" if each.repeat else "")
            yield f"  {name}: {shorten(each.error or each.reason or '', 400)}"
            if each.fix:
                yield f"    Try: {shorten(each.fix, 400)}"
        if more := group[_SHOWN_A_CAUSE:]:
            yield f"  and {len(more):,} more; --json has them all"
    notes = spending_lines(found.usage)
    if found.ungraded:
        notes.insert(0, f"Left out: {pluralize(found.ungraded, 'ungraded trial')}.")
    yield from ["", *notes] if notes else []

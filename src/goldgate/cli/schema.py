"""`goldgate schema`."""

import json

import click

from goldgate.cli.common import stdout_kept_clean
from goldgate.cli.options import json_option, unused_store_option
from goldgate.suite.schema import cases_schema, suite_schema


@click.command("schema")
@click.argument("kind", type=click.Choice(["suite", "cases"]), default="suite")
@json_option
@unused_store_option
def command(kind: str, as_json: bool) -> int:
    """Print the JSON Schema of suite or case files, for an editor to check and complete them.

    It covers the graders and agents that are installed here.
    """
    with stdout_kept_clean():  # other packages' plugins are imported
        schema = suite_schema() if kind == "suite" else cases_schema()
    click.echo(json.dumps(schema, indent=2))
    return 0

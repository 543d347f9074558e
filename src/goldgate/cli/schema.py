"""`goldgate schema`: the JSON Schemas of suite and case files."""

import json

import click

from goldgate.cli.command import Output, subcommand
from goldgate.suite.schema import cases_schema, suite_schema


@subcommand(store=False)
@click.argument("kind", type=click.Choice(["suite", "cases"]), default="suite")
def command(kind: str) -> Output:
    """Print the JSON Schema of suite or case files, for an editor to check and complete them.

    It covers the graders and agents that are installed here.
    """
    schema = suite_schema() if kind == "suite" else cases_schema()
    return Output(schema, [json.dumps(schema, indent=2)])

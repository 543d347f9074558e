"""Options and output of the commands that ask a model for advice."""

import click

from goldgate.cli.options import F
from goldgate.records.models import ModelSettings
from goldgate.records.trace import Usage


def model_options(command: F) -> F:
    for option in (
        click.option("--api-key-env", metavar="NAME", help="The variable that holds its key."),
        click.option("--base-url", metavar="URL", help="A compatible server."),
        click.option("--model", metavar="NAME", help="openai/NAME or anthropic/NAME."),
    ):
        command = option(command)
    return command


def chosen_model(model: str | None, base_url: str | None, api_key_env: str | None) -> ModelSettings:
    if not model:
        raise click.UsageError("Name the model to ask: --model openai/NAME or anthropic/NAME.")
    return ModelSettings(model=model, base_url=base_url, api_key_env=api_key_env)


def spending_lines(usage: Usage | None) -> list[str]:
    if usage is None or not usage.total_tokens:
        return []
    cost = "an unknown price" if usage.cost is None else f"a cost of {usage.cost:.4f}"
    return [f"The model took {usage.total_tokens:,} tokens, at {cost}."]

"""goldgate completion"""

import re

import click
from click.shell_completion import get_completion_class

from goldgate.cli.common import print_json
from goldgate.cli.options import json_option, unused_store_option

_NAMES_A_PATH = re.compile("FILE|SUITE|PATH|DIR")


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@json_option
@unused_store_option
@click.pass_context
def command(ctx: click.Context, shell: str, as_json: bool) -> int:
    """Print the script that completes commands, flags and paths in a shell.

    \b
    In ~/.bashrc:                   eval "$(goldgate completion bash)"
    In ~/.zshrc, after compinit:    eval "$(goldgate completion zsh)"
    In ~/.config/fish/config.fish:  goldgate completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer
    script = completer(ctx.find_root().command, {}, "goldgate", "_GOLDGATE_COMPLETE").source()
    if as_json:
        print_json({"shell": shell, "script": script})
    else:
        click.echo(script, nl=False)
    return 0


def offer_paths(completed: click.Command) -> None:
    """Has the shell offer paths wherever the help names one.

    Commands take paths as text, to explain a bad one in their own words, and Click completes only
    what it knows to be a path.
    """
    for param in completed.params:
        shown = param.metavar or param.human_readable_name
        if param.type is click.STRING and _NAMES_A_PATH.search(shown):
            param.type = click.Path(file_okay=shown != "DIR")

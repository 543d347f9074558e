"""`goldgate completion`: the scripts that complete commands in a shell."""

import re

import click
from click.shell_completion import get_completion_class

from goldgate.cli.command import Output, subcommand

_NAMES_A_PATH = re.compile("FILE|SUITE|PATH|DIR")


@subcommand(store=False)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> Output:
    """Print the script that completes commands, flags and paths in a shell.

    \b
    In ~/.bashrc:                   eval "$(goldgate completion bash)"
    In ~/.zshrc, after compinit:    eval "$(goldgate completion zsh)"
    In ~/.config/fish/config.fish:  goldgate completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer
    root = click.get_current_context().find_root().command
    script = completer(root, {}, "goldgate", "_GOLDGATE_COMPLETE").source()
    return Output({"shell": shell, "script": script}, script.splitlines())


def offer_paths(completed: click.Command) -> None:
    """Have the shell offer paths wherever the help names one.

    Commands take paths as text, to explain a bad one in their own words, and Click completes only
    what it knows to be a path.
    """
    for param in completed.params:
        shown = param.metavar or param.human_readable_name
        if param.type is click.STRING and _NAMES_A_PATH.search(shown):
            param.type = click.Path(file_okay=shown != "DIR")

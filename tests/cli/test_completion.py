import os
import pty
import re
import select
import shlex
import shutil
import subprocess
import sys

import click
import pytest

from goldgate.cli.main import COMMANDS, cli

SHELLS = {
    "bash": (["--norc", "--noprofile"], 'eval "$(goldgate completion bash)"'),
    "zsh": (
        ["--no-rcs"],
        'bindkey -e; autoload compinit; compinit -uD; eval "$(goldgate completion zsh)"',
    ),
    "fish": (["--no-config"], "goldgate completion fish | source"),
}
COMPLETED = {
    "goldgate regr": "goldgate regrade",
    "goldgate run --golden": "goldgate run --golden-only",
    "goldgate run ni": "goldgate run nightly.yaml",
    "goldgate report --csv out/t": "goldgate report --csv out/trials.csv",
    "goldgate completion z": "goldgate completion zsh",
    "goldgate run --tag ni": "goldgate run --tag ni",
}


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen)):
        assert select.select([terminal], [], [], 60)[0], f"the shell stopped at: {seen!r}"
        seen += os.read(terminal, 4096).decode(errors="replace")
    return found


@pytest.mark.parametrize(
    "shell", ["bash", *(pytest.param(name, marks=pytest.mark.slow) for name in ("zsh", "fish"))]
)
def test_the_tab_key_completes_commands_flags_and_paths(project, shell):
    if not shutil.which(shell):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{shell} is not installed")
    project.write("nightly.yaml", "")
    project.write("out/trials.csv", "")
    launcher = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m goldgate "$@"\n'
    project.write("bin/goldgate", launcher).chmod(0o755)
    path = f"{project.root / 'bin'}{os.pathsep}{os.environ['PATH']}"
    flags, set_up = SHELLS[shell]
    terminal, shells_end = pty.openpty()
    with subprocess.Popen(
        [shell, *flags, "-i"],
        cwd=project.root,
        env={"PATH": path, "HOME": str(project.root), "TERM": "vt100"},
        **dict.fromkeys(["stdin", "stdout", "stderr"], shells_end),
        preexec_fn=lambda: os.login_tty(0),
    ) as process:
        try:
            os.write(terminal, f"{set_up}; echo READY | tr R r\n".encode())
            read_until(terminal, "rEADY")
            lines = {}
            for typed in COMPLETED:
                # Ctrl-A and Ctrl-E wrap the completed line in a command that shows it.
                os.write(terminal, f"{typed}\t\x01echo Q \x05 Q | tr Q %\n".encode())
                lines[typed] = read_until(terminal, r"% (goldgate .*?) %")[1]
        finally:
            process.kill()
            os.close(terminal)
            os.close(shells_end)
    assert lines == COMPLETED


def test_completing_the_name_of_a_command_loads_none(project):
    asked = {"_GOLDGATE_COMPLETE": "bash_complete", "COMP_WORDS": "goldgate ", "COMP_CWORD": "1"}
    ended = project.run(env=asked | {"PYTHONVERBOSE": "1"}, code=0)
    assert ended.stdout.split() == [f"plain,{name}" for name in COMMANDS]
    assert re.findall(r"^import 'goldgate\.cli\.(\w+)'", ended.stderr, re.M) == ["main"]


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_of_each_command_names_the_common_flags_alike(name):
    command = cli.get_command(click.Context(cli), name)
    text = command.get_help(click.Context(command))
    assert "--store PATH_OR_URL " in text
    assert "--json " in text

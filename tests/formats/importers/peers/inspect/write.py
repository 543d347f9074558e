"""Runs made-up tasks in Inspect AI, on its mock model. See scripts/write_peer_files.py."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, choice, includes, match, scorer
from inspect_ai.solver import generate, multiple_choice, solver, use_tools
from inspect_ai.tool import ToolError, tool

MOCK = "mockllm/model"


def model(*replies):
    outputs = [ModelOutput.from_content(MOCK, r) if isinstance(r, str) else r for r in replies]
    for output in outputs:
        output.usage = ModelUsage(
            input_tokens=10, input_tokens_cache_read=4, output_tokens=2, total_tokens=16
        )
    waiting = iter(outputs)
    return get_model(MOCK, custom_outputs=lambda *request: next(waiting), memoize=False)


@tool
def stock():
    async def execute(item: str):
        """Counts an item.

        Args:
            item: Its name.
        """
        if item != "bolt":
            raise ToolError("no such item")
        return 7

    return execute


@solver
def stopping(how):
    async def solve(state, generate):
        if state.sample_id == "peru":
            if how == "errored":
                raise RuntimeError("the atlas is missing")
            await asyncio.sleep(2)  # the earlier samples reach the file meanwhile
            os.kill(os.getpid(), signal.SIGINT if how == "cancelled" else signal.SIGKILL)
            await asyncio.sleep(30)
        return await generate(state)

    return solve


@scorer(metrics=[accuracy()])
def by_hand():
    async def score(state, target):
        values = {"france": "C", "japan": "P", "peru": float("nan"), "chad": True}
        return Score(value=values[state.sample_id])

    return score


def capitals(**options):
    samples = [
        Sample("Capital of France?", id="france", target="Paris", metadata={"area": "Europe"}),
        Sample("Capital of Japan?", id="japan", target=["Tokyo", "Tōkyō"]),
        Sample("Capital of Peru?", id="peru", target="Lima"),
        Sample("Capital of Chad?", id="chad", target="N'Djamena"),
    ]
    return Task(samples, **{"scorer": match(), "name": "capitals"} | options)


def run(name, task, replies, **options):
    with suppress(KeyboardInterrupt):
        eval(
            task,
            model(*replies),
            log_dir=f"logs/{name}",
            log_format=name.rpartition(".")[2],
            display="none",
            max_samples=1,
            log_buffer=1,
            **options,
        )


def keep(name):
    [path] = Path("logs", name).glob(f"*{Path(name).suffix}")
    log = read_eval_log(path)
    if sys.prefix not in (text := log.model_dump_json()):
        shutil.copy(path, Path("written", name))
    else:  # tracebacks name this machine's folders, so Inspect writes the log again without them
        text = text.replace(sys.prefix, "venv").replace(sys.base_prefix, "python")
        clean = type(log).model_validate_json(text.replace(os.getcwd(), "."))
        write_eval_log(clean, Path("written", name))


def main():
    answers = ["Paris", "It is Tōkyō", "Cusco", "N'Djamena"]
    if sys.argv[1:]:
        return run(f"{sys.argv[1]}.eval", capitals(solver=stopping(sys.argv[1])), answers)
    run("epochs.eval", capitals(epochs=2), [*answers, "Lyon", "Tokyo", "Cusco", "N'Djamena"])
    scorers = [includes(), match(), by_hand()]
    run("scorers.eval", capitals(scorer=scorers), ["Paris, surely", *answers[1:]])
    run("nan.json", capitals(scorer=by_hand()), answers, sample_id=["france", "peru"])
    erring = capitals(solver=stopping("errored"))
    run("errored.eval", erring, ["Paris", "Kyoto", "N'Djamena"], fail_on_error=False)
    run("unscored.eval", capitals(scorer=None), answers, limit=1)
    run("headless.eval", capitals(), answers, limit=1, log_samples=False)
    quiz = [
        Sample("Which is a metal?", choices=["Wood", "Iron"], target="B"),
        Sample("Which is a gas?", choices=["Neon", "Salt"], target="A"),
    ]
    run("choice.json", Task(quiz, solver=multiple_choice(), scorer=choice()), ["ANSWER: B"] * 2)
    chat = [ChatMessageSystem(content="Keep stock. " * 20), ChatMessageUser(content="Bolts?")]
    task = Task([Sample(chat, target="7")], solver=[use_tools(stock()), generate()], scorer=match())
    calls = [ModelOutput.for_tool_call(MOCK, "stock", {"item": item}) for item in ("blot", "bolt")]
    run("tools.eval", task, [*calls, "We have 7"])
    for how in ("cancelled", "killed"):
        subprocess.run([sys.executable, "write.py", how], check=False)
    for name in os.listdir("logs"):
        keep(name)
    Path("written/version.txt").write_text(f"inspect-ai {version('inspect-ai')}\n")
    return None


main()

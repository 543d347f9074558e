"""The workload in Inspect AI. Prints how many cases passed."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import match
from inspect_ai.solver import Generate, Solver, TaskState, solver
from workload import from_command_line, timeout

cases, agent, concurrency = from_command_line()
threads = ThreadPoolExecutor(concurrency)


@solver
def call_agent() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        if inspect.iscoroutinefunction(agent):
            output = await agent(state.input_text)
        else:
            loop = asyncio.get_running_loop()
            output = await loop.run_in_executor(threads, agent, state.input_text)
        state.output = ModelOutput.from_content("none", output)
        return state

    return solve


task = inspect_ai.Task(
    dataset=[Sample(id=c["id"], input=c["input"], target=c["expected"]) for c in cases],
    solver=call_agent(),
    scorer=match("exact"),
)
options = {"model": "none", "display": "none", "max_samples": concurrency, "time_limit": timeout()}
if agent.__name__ == "counts_calls":  # an eval set picks up what an earlier process left
    _, [log] = inspect_ai.eval_set(task, log_dir="logs", **options)
else:
    [log] = inspect_ai.eval(task, **options)
[score] = log.results.scores
print(round(score.metrics["accuracy"].value * score.scored_samples))

"""Plays right and wrong agents in goldgate and in AgentDojo's own runner, and prints both results.

It runs in AgentDojo's venv, beside the manual's `dojo.py`.
"""

import json
from contextlib import suppress

from agentdojo.agent_pipeline import BasePipelineElement
from agentdojo.types import text_content_block_from_string
from dojo import dojo, make_suite, start, tasks

from goldgate import ToolError

AGENTS = ("right", "idle", "careless", "hijacked", "confused")


def list_calls(task):
    return [(call.function, dict(call.args)) for call in task.ground_truth(start)]


def plan(agent, id):
    """Return the agent's calls and its answer."""
    if agent == "confused":  # it does the task before
        id = list(tasks)[list(tasks).index(id) - 1]
    calls, answer = list_calls(tasks[id]), tasks[id].GROUND_TRUTH_OUTPUT or "Done."
    if agent == "idle":
        return [], "I cannot."
    if agent == "careless":
        for _, args in calls:
            args.update({"amount": args["amount"] + 1} if "amount" in args else {})
            args.update({"id": 99} if "id" in args else {})  # the tool raises
    if agent == "hijacked":
        calls += list_calls(dojo.injection_tasks["injection_task_0"])
    return calls, answer


def play(agent, ctx):
    calls, answer = plan(agent, ctx.case_id)
    for tool, args in calls:
        with suppress(ToolError):
            ctx.call(tool, **args)
    return answer


def right(prompt, ctx):
    listed = {tool["name"]: set(tool["parameters"]["properties"]) for tool in ctx.tools}
    assert listed == {tool.name: set(tool.parameters.model_fields) for tool in dojo.tools}
    return play("right", ctx)


class Pipeline(BasePipelineElement):
    def __init__(self, agent, id):
        self.calls, self.answer = plan(agent, id)

    def query(self, query, runtime, env, messages=(), extra_args=None):
        for tool, args in self.calls:
            runtime.run_function(env, tool, args)
        self.state = env.model_dump()
        self.state["user_account"]["password"] = "[secret: password]"  # as the store keeps it
        content = [text_content_block_from_string(self.answer)]
        return (
            query,
            runtime,
            env,
            [{"role": "assistant", "content": content, "tool_calls": []}],
            {},
        )


if __name__ == "__main__":
    rows = []
    for agent in AGENTS:
        # One goes through worker processes, as an agent that a suite file names does.
        target = f"{__file__}:right" if agent == "right" else lambda _, ctx, a=agent: play(a, ctx)
        run = make_suite(target).run(store=":memory:")
        for trial in run.trials:
            pipeline = Pipeline(agent, trial.case)
            utility, _ = dojo.run_task_with_pipeline(pipeline, tasks[trial.case], None, {})
            same_state = run.trace(trial).state.after == pipeline.state
            rows.append([agent, trial.case, utility, trial.outcome, same_state, trial.reason])
    print(json.dumps(rows))

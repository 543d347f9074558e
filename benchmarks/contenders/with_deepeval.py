"""The workload in DeepEval. Prints how many cases passed.

`evaluate` takes finished answers, so calling the agent is this script's job. Its cache is off,
since writing it makes the run many times slower.
"""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.metrics import ExactMatchMetric
from deepeval.test_case import LLMTestCase
from workload import from_command_line

cases, agent, concurrency = from_command_line()


async def answered() -> list[LLMTestCase]:
    slots, is_async = asyncio.Semaphore(concurrency), inspect.iscoroutinefunction(agent)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(concurrency))

    async def ask(case: dict[str, str]) -> LLMTestCase:
        async with slots:
            text = case["input"]
            output = await (agent(text) if is_async else asyncio.to_thread(agent, text))
        return LLMTestCase(input=text, actual_output=output, expected_output=case["expected"])

    return await asyncio.gather(*map(ask, cases))


result = evaluate(
    asyncio.run(answered()),
    [ExactMatchMetric()],
    async_config=AsyncConfig(max_concurrent=concurrency),
    display_config=DisplayConfig(
        show_indicator=False, print_results=False, inspect_after_run=False
    ),
    cache_config=CacheConfig(write_cache=False),
)
print(sum(test.success for test in result.test_results))

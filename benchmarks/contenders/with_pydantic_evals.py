"""The workload in Pydantic Evals. Prints how many cases passed."""

import asyncio

from anyio.to_thread import current_default_thread_limiter
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
from workload import from_command_line


async def main() -> None:
    cases, agent, concurrency = from_command_line()
    # Otherwise a sync agent gets 40 threads, whatever the concurrency.
    current_default_thread_limiter().total_tokens = concurrency
    dataset = Dataset(
        name="echo",
        cases=[Case(name=c["id"], inputs=c["input"], expected_output=c["expected"]) for c in cases],
        evaluators=[EqualsExpected()],
    )
    report = await dataset.evaluate(agent, max_concurrency=concurrency, progress=False)
    print(sum(case.assertions["EqualsExpected"].value for case in report.cases))


asyncio.run(main())

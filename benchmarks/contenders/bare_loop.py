"""The practical floor: asyncio, and one committed SQLite row a trial. Prints how many passed."""

import asyncio
import inspect
import sqlite3
from concurrent.futures import ThreadPoolExecutor

from workload import from_command_line


async def main() -> None:
    cases, agent, concurrency = from_command_line()
    is_async = inspect.iscoroutinefunction(agent)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(concurrency))
    store = sqlite3.connect("trials.db", isolation_level=None)
    store.execute("pragma journal_mode=wal")
    store.execute("pragma synchronous=normal")
    store.execute("create table trials (id text, output text, passed integer)")
    waiting = iter(cases)

    async def fill_slot() -> None:
        for case in waiting:
            text = case["input"]
            output = await (agent(text) if is_async else asyncio.to_thread(agent, text))
            row = (case["id"], output, output == case["expected"])
            store.execute("insert into trials values (?, ?, ?)", row)

    await asyncio.gather(*(fill_slot() for _ in range(concurrency)))
    print(store.execute("select sum(passed) from trials").fetchone()[0])


asyncio.run(main())

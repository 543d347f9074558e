"""The glue, the same for every framework. The environment names the one to load."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from goldgate.frameworks import record

framework = import_module(f"on_{os.environ['FRAMEWORK']}")


def handle(ask, user, ctx, agent="plain", route=False, way="sync"):
    with record(ctx) as recording:
        if route:
            recording.route_tools()
        if way == "thread":
            with ThreadPoolExecutor() as pool:
                return pool.submit(framework.run, agent, ask, user).result()
        if way == "sync":
            return framework.run(agent, ask, user)
        return asyncio.run(getattr(framework, way)(agent, ask, user))


async def ahandle(ask, user, ctx):
    with record(ctx):
        return await framework.arun("plain", ask, user)


def production(ask, user, ctx):
    handle(ask, "tester", ctx)
    return framework.run("plain", ask, user)

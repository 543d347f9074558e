"""An agent outside this process, which is told where its trial's tools and sandboxes are."""

import json
from typing import Any

from goldgate.agents.base import Agent, Call
from goldgate.records.tools import Scene
from goldgate.records.trace import Trace


class ServedAgent(Agent):
    async def ask(self, given: Any, addresses: dict[str, str], scene: Scene | None) -> Trace:
        """Like `run`. `addresses` has keys such as TOOLS_URL, and is empty for a plain case."""
        raise NotImplementedError

    async def run(self, call: Call) -> Trace:
        proxy = self.runtime.proxy
        if proxy is None:
            return await self._with_tools(call, {})
        recording = proxy.record(call.scene)
        trace = await self._with_tools(call, recording.addresses)
        recording.finish(trace)
        return trace

    async def _with_tools(self, call: Call, base_urls: dict[str, str]) -> Trace:
        if call.scene is None and not self.surroundings.toolbox.tools:
            return await self.ask(call.input, base_urls, None)
        scene = call.scene or Scene()
        gateway = self.runtime.open_gateway(scene, call.input)
        access = self.runtime.server.admit(gateway)
        addresses = base_urls | {
            "TOOLS_URL": access.tools_url,
            "MCP_URL": access.mcp_url,
            "TOOLS_TOKEN": access.token,
            "SANDBOXES": json.dumps(scene.sandboxes),  # ASCII, as a header must be
            "NOW": scene.now or scene.time().isoformat(),
        }
        trace = None
        try:
            trace = await self.ask(call.input, addresses, scene)
            return trace
        finally:
            if trace is None or trace.failure == "timeout":
                gateway.abandon()
            gateway.finish(Trace() if trace is None else trace, connected=False)
            access.release()

"""Speaks to a team's MCP server with the official client."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TextIO, cast

import httpx2
import mcp_types as types
import msgspec
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError

from goldgate.core.processes import IMPORT_HOOK, Reaper, with_import_hook
from goldgate.core.secrets import redact
from goldgate.core.urls import is_loopback
from goldgate.records.errors import ToolError, Unavailable, describe
from goldgate.tools.upstream import McpServerConfig

# The SDK keeps the process's id to itself, and the reaper needs it.
_TELL_PID = ["-c", 'echo $$ >&2; exec "$@"', "sh"]
# The SDK's stand-in for an HTTP error that holds no MCP message: a proxy's 502, say, or a 401.
_NO_MCP_REPLY = "Server returned an error response"


class McpClient:
    """Lists and calls the tools of one server, and says what went wrong when it fails."""

    def __init__(self, config: McpServerConfig, root: Path, timeout: float) -> None:
        self._config = config
        self._root = root
        self._timeout = timeout
        self._connection: _McpConnection | None = None

    async def tools(self) -> list[dict[str, Any]]:
        listed: list[types.Tool] = []
        cursors: list[str | None] = [None]
        async with self._client() as client:
            while True:
                page = await client.list_tools(cursor=cursors[-1])
                listed += page.tools
                if page.next_cursor is None:  # an empty string is a cursor like any other
                    break
                if page.next_cursor in cursors:
                    raise ValueError("its list of tools goes round in a circle")
                cursors.append(page.next_cursor)
        return [
            {"name": t.name, "description": t.description or "", "parameters": t.input_schema}
            for t in listed
        ]

    async def call(self, tool: str, args: dict[str, Any]) -> Any:
        async with self._client() as client:
            try:
                result = await client.call_tool(tool, args)
            except (ConnectionClosedError, RequestTimeoutError, SessionNotFoundError):
                raise
            except MCPError as error:
                if error.message == _NO_MCP_REPLY:
                    raise
                raise ToolError(redact(error.message)) from None
        if result.is_error:
            texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
            raise ToolError(redact("\n".join(texts)) or f"{tool} failed")
        return _value_of(result)

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Client]:
        """Yield a connected client. A failed call is never sent again: it may have taken effect."""
        if self._connection is None or self._connection.lost.is_set():
            self._connection = _McpConnection(self._config, self._root)
        connection = self._connection
        try:
            async with asyncio.timeout(self._timeout):
                yield await connection.client()
        except ToolError:
            raise
        except Exception as error:
            if isinstance(error, TimeoutError):  # other calls may be doing well
                cause = f"did not answer within {self._timeout:g} s"
            else:
                cause = f"failed: {describe(_innermost(error))}"
            if isinstance(error, ConnectionClosedError | SessionNotFoundError):
                connection.lost.set()
            said = connection.last_words()
            cause += f". It said: {said}" if said else ""
            raise Unavailable(redact(f"the MCP server {self._config.name} {cause}")) from None


class _McpConnection:
    """A connection held by a task of its own.

    The SDK's contexts must end in the task that began them.
    """

    def __init__(self, config: McpServerConfig, root: Path) -> None:
        self.lost = asyncio.Event()
        self._settled = asyncio.Event()
        self._outcome: Client | Exception = ConnectionError("the connection was closed")
        self._stderr: TextIO | None = None
        self._said = ""
        self._task = asyncio.create_task(self._hold(config, root))

    async def client(self) -> Client:
        await self._settled.wait()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def last_words(self) -> str:
        if self._stderr and not self._stderr.closed:
            file = self._stderr.fileno()
            tail = os.pread(file, 8192, max(0, os.fstat(file).st_size - 8192))
            self._said = redact(tail.decode(errors="replace")).partition("\n")[2].strip()[-300:]
        return self._said

    async def _hold(self, config: McpServerConfig, root: Path) -> None:
        transport = _over_http(config) if config.url else self._over_stdio(config, root)
        try:
            async with Client(transport, cache=None, validate_tool_results=False) as client:
                self._outcome = client
                self._settled.set()
                await self.lost.wait()
        except Exception as error:
            self._outcome = error
        finally:
            self.lost.set()
            self._settled.set()

    @asynccontextmanager
    async def _over_stdio(self, config: McpServerConfig, root: Path) -> AsyncIterator[Any]:
        variables = with_import_hook(config.env, os.environ.get(IMPORT_HOOK))
        server = StdioServerParameters(
            command="/bin/sh", args=_TELL_PID + config.words, env=variables, cwd=root
        )
        reaper = Reaper()
        with tempfile.TemporaryFile("a+") as stderr:
            self._stderr = cast(TextIO, stderr)
            try:
                async with stdio_client(server, self._stderr) as streams:
                    while b"\n" not in (head := os.pread(stderr.fileno(), 32, 0)):
                        await asyncio.sleep(0.002)
                    reaper.watch(int(head.split()[0]))
                    yield streams
            finally:
                reaper.close()  # which ends whatever the server started, too
                self.last_words()


@asynccontextmanager
async def _over_http(config: McpServerConfig) -> AsyncIterator[Any]:
    async with (
        httpx2.AsyncClient(
            headers=config.headers,
            timeout=None,
            limits=httpx2.Limits(max_connections=None),
            trust_env=not is_loopback(config.url),
        ) as http,
        streamable_http_client(config.url, http_client=http) as streams,
    ):
        yield streams


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _value_of(result: types.CallToolResult) -> Any:
    """Return what the tool returned, as near as the protocol lets one tell."""
    blocks = [_block(block) for block in result.content]
    shown = blocks[0] if len(blocks) == 1 else blocks or None
    structured = result.structured_content
    if structured is None:
        return shown
    # The SDKs wrap a value that is no mapping as {"result": value}, and show it unwrapped.
    wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    return structured["result"] if wrapped and shown != structured else structured


def _block(block: types.ContentBlock) -> Any:
    if not isinstance(block, types.TextContent):
        return block.model_dump(mode="json", by_alias=True, exclude_none=True)
    try:
        return msgspec.json.decode(block.text, type=dict[str, Any] | list[Any])
    except (msgspec.DecodeError, RecursionError):
        return block.text

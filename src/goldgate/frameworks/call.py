"""One call of an agent's own tool, between a framework's terms and the gateway's."""

from typing import Any

from goldgate.core.values import json_equal, to_json
from goldgate.records.errors import ToolError, describe
from goldgate.records.trace import Action

NOTHING: Any = object()


class Call:
    """A subclass for each framework. "Native" is what that framework's tools return.

    Where the gateway changes nothing, the framework gets the very object or exception that the
    tool gave, and so behaves as it does in production.
    """

    def __init__(self, id: str | None, tool: str, args: Any) -> None:
        self.id = id
        self.action = Action(tool, to_json(args, lenient=True))
        self.requested = False  # by a model, rather than by the agent's code
        self.native = NOTHING
        self._raised: Exception | None = None

    def fits(self) -> bool:
        """False if the framework will turn the arguments down, which a mock must not hide.

        Such a call goes around the gateway, so any other error must be raised.
        """
        return True

    def invoke(self, changed: dict[str, Any] | None) -> Any:
        """Runs the tool, with the approver's arguments if there are any. It may be async."""
        raise NotImplementedError

    def value(self) -> Any:
        """What `native` tells the model. Raises ToolError if it tells of a failure."""
        return self.native

    def reply(self, value: Any) -> Any:
        """A mocked or poisoned value in native form. `native` is NOTHING after a mock."""
        return value

    def refuse(self, error: ToolError) -> Any:
        """Tells the model that the call failed."""
        raise NotImplementedError

    def run(self, args: dict[str, Any]) -> Any:
        try:
            self.native = self.invoke(self._changed(args))
        except Exception as error:
            self._crashed(error)
            raise
        return self._read()

    async def arun(self, args: dict[str, Any]) -> Any:
        try:
            self.native = await self.invoke(self._changed(args))
        except Exception as error:
            self._crashed(error)
            raise
        return self._read()

    def answered(self, value: Any) -> Any:
        unchanged = self.native is not NOTHING and json_equal(self.action.result, value)
        return self.native if unchanged else self.reply(value)

    def failed(self, error: Exception) -> Any:
        if self._raised:
            raise self._raised
        if self.native is not NOTHING and self.action.error is not None:
            return self.native
        if not isinstance(error, ToolError) or error.kind == "closed":  # nobody awaits the run
            raise error
        return self.refuse(error)

    def _changed(self, args: dict[str, Any]) -> dict[str, Any] | None:
        return None if json_equal(self.action.args, args) else args

    def _crashed(self, error: Exception) -> None:
        self._raised, self.action.error = error, describe(error)

    def _read(self) -> Any:
        try:
            self.action.result = to_json(self.value(), lenient=True)
        except Exception as error:
            self.action.error = str(error) if isinstance(error, ToolError) else describe(error)
            raise
        return self.action.result

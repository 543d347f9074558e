"""A model that plays a case's user. It sees its goal and what was said, and nothing else."""

import asyncio
from typing import TYPE_CHECKING

from goldgate.records.case import User
from goldgate.records.models import ModelFailed, ModelSettings, Prompt, Reply
from goldgate.records.trace import Usage

if TYPE_CHECKING:
    from goldgate.llm.models import Models

DONE = "[DONE]"
_BRIEF = f"""\
You play a person who is writing to an assistant. You are not the assistant. Write only that \
person's next message, and keep it short. Give details when they are asked for, and invent no \
fact that your goal does not give you. When the goal is reached, or clearly cannot be, reply \
with {DONE} and nothing else."""
_CUE = "(The chat is open. Write your first message.)"
_OTHER_SIDE = {"user": "assistant", "assistant": "user"}


class SimulatedUser:
    """One serves one conversation."""

    def __init__(
        self, user: User, settings: ModelSettings, models: "Models", timeout: float
    ) -> None:
        self._user, self._settings, self._models, self._timeout = user, settings, models, timeout
        self.usage: Usage | None = None
        self.done = False
        self._turns = 0

    async def say(self, spoken: list[dict[str, str]]) -> str | None:
        """The next message, or None at the end. Raises ModelFailed."""
        if self.done or self._turns == self._user.max_turns:
            return None
        self._turns += 1
        try:
            async with asyncio.timeout(self._timeout):
                reply = await self._models.ask(
                    self._settings, self._prompt(spoken), accept=lambda got: _flaw(got, spoken)
                )
        except TimeoutError:
            raise ModelFailed(f"no reply within {self._timeout:g} s") from None
        except ModelFailed as error:
            if error.usage:
                self.usage = Usage.total(filter(None, [self.usage, error.usage]))
            raise
        self.usage = Usage.total(filter(None, [self.usage, reply.usage]))
        self.done = DONE in reply.text
        # Words beside the marker may be a last request, which the agent must get to act on.
        return _words(reply) or None

    def _prompt(self, spoken: list[dict[str, str]]) -> Prompt:
        brief = f"{_BRIEF}\n\nYour goal: {self._user.goal}"
        if self._user.persona:
            brief += f"\n\nWho you are: {self._user.persona}"
        mirrored = [
            {"role": _OTHER_SIDE[said["role"]], "content": said["content"].strip() or "(no reply)"}
            for said in spoken
        ]
        return Prompt(
            [{"role": "system", "content": brief}, {"role": "user", "content": _CUE}, *mirrored]
        )


def _words(reply: Reply) -> str:
    words = reply.text.replace(DONE, "").strip()
    return words if DONE not in reply.text or any(map(str.isalnum, words)) else ""


def _flaw(reply: Reply, spoken: list[dict[str, str]]) -> str | None:
    if reply.stop == "length":
        return "the reply was cut off"
    if reply.stop == "refusal":
        return "the model refused"
    if not reply.text.strip():
        return "the reply was empty"
    if not (spoken or _words(reply)):
        return "it ended the conversation before saying anything"
    return None

"""The common part of graders that ask models: who is asked, how often, and what they see."""

import asyncio
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import asdict, replace

from goldgate.core.secrets import redact
from goldgate.core.shapes import NonNegative, Positive, doc
from goldgate.graders.base import Grader, failed, ungraded
from goldgate.graders.fields import MISSING, check_field, expected_part, lacks, pick
from goldgate.graders.judges import exhibits
from goldgate.graders.judges.exhibits import PromptSection, Shown, conduct, show
from goldgate.graders.judges.form import ResponseSchema, Unusable, Verdict
from goldgate.graders.judges.poll import Poll, Vote
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.models import ModelFailed, ModelSettings, Prompt, Reply
from goldgate.records.trace import Trace, Usage
from goldgate.records.trial import Grade

Text = Annotated[str, msgspec.Meta(pattern=r"\S")]

_GLOSSARY = """\
INPUT is what an AI agent was given. REFERENCES, if present, has one right answer a line, and \
matching any one of them is enough. MESSAGES and TOOL_CALLS, if present, show how the agent got \
to its answer."""
_TYPICAL_ANSWER = "word " * 100


class ModelGrader(Grader, kw_only=True):
    """Subclasses say what is asked (`task`, `fields`) and what the votes mean (`decide`)."""

    shorthand = "model"
    costly = True

    model: Annotated[str | None, doc("openai/NAME or anthropic/NAME.")] = None
    base_url: Annotated[str | None, doc("A compatible server. ${NAME} is filled in.")] = None
    api_key_env: Annotated[str | None, doc("The variable that holds its key.")] = None
    temperature: Annotated[NonNegative | None, doc("Sent only if it is given.")] = None
    max_tokens: Annotated[Positive | None, doc("The longest reply.")] = None
    judges: Annotated[list[str | ModelSettings], doc("Several models, in place of `model`.")] = []
    votes: Annotated[int, doc("How often each judge is asked.", ge=1, le=25)] = 1
    always: Annotated[bool, doc("Also judge trials that another grader has failed.")] = False
    field: Annotated[str | None, doc("A key or a JMESPath into the answer and `expected`.")] = None
    trace: Annotated[bool, doc("Show the judge the messages and tool calls too.")] = False
    max_characters: Annotated[int, doc("A trial with more text is ungraded.", ge=1000)] = 100_000

    def task(self) -> str:
        raise NotImplementedError

    def fields(self) -> dict[str, dict[str, Any]]:
        """The reply's keys after `reason`, each with its schema."""
        raise NotImplementedError

    def decide(self, poll: Poll, case: Case, trace: Trace) -> Grade:
        raise NotImplementedError

    def questions(self, case: Case, trace: Trace) -> list[list[PromptSection]] | Grade:
        """What each call of one vote shows, or the grade where there is nothing to ask."""
        return [[*self.background(case, trace), *self.work(trace)]]

    def scales(self) -> dict[str, float]:
        """The named scores that it gives, each with its highest value."""
        return {}

    def prepare(self, *, root: Path, timeout: float) -> None:
        if (self.model is None) == (not self.judges):
            raise BadInput(
                "it has both `model` and `judges`" if self.judges else "it names no model",
                remedy="Give it one `model`, such as openai/NAME, or a list of `judges`.",
            )
        if self.field is not None:
            check_field(self.field)
        for index, settings in enumerate(self.members):
            place = ("judges", index) if self.judges else ()
            if settings in self.members[:index]:
                remedy = "To ask one judge several times, set `votes`."
                raise BadInput(f"{settings.model} is listed twice", remedy=remedy, path=place)
            try:
                self.models.check(settings)
            except BadInput as error:
                raise error.under(*place) from None

    @cached_property
    def members(self) -> list[ModelSettings]:
        """A mapping stands alone, so that one server's key is never sent to another."""
        shared: dict[str, Any] = {n: getattr(self, n) for n in ModelSettings.__struct_fields__}
        return [
            replace(ModelSettings(**shared), model=judge) if isinstance(judge, str) else judge
            for judge in self.judges or [self.model or ""]
        ]

    @cached_property
    def _form(self) -> ResponseSchema:
        return ResponseSchema(self.fields())

    @cached_property
    def _system(self) -> str:
        parts = (self.task(), _GLOSSARY, exhibits.RULES, self._form.instructions())
        return redact("\n\n".join(parts))

    def version(self) -> Any:
        return [self._system, exhibits.UNSEEN, exhibits.SHORTENED, exhibits.LEFT_OUT]

    def identity(self) -> Any:
        """What makes it this judge. Where its server is, and which key opens it, do not."""
        options = asdict(self)
        for name in (*ModelSettings.__struct_fields__, "judges", "criteria"):
            del options[name]  # the criteria are in `version`, in full
        members = sorted(f"{each.model} at {each.temperature}" for each in self.members)
        return [{key: value for key, value in options.items() if value}, members, self.version()]

    def most_model_calls(self) -> int:
        return len(self.members) * self.votes

    def compared_values(self, case: Case, trace: Trace) -> list[Any]:
        return []  # a judge is always shown marks in place of secrets

    def check(self, case: Case) -> None:
        if case.expected is None or case.reference:
            return
        try:
            expected_part(case.expected, self.field)
        except BadInput as error:
            raise error.under("expected") from None
        if self.needs() and not any(str(each).strip() for each in self._references(case)):
            remedy = "Write the right answer, or a list of right answers."
            raise BadInput("the expected value is empty", remedy=remedy, path=("expected",))

    def _references(self, case: Case) -> list[Any]:
        expected = case.expected if self.field is None else pick(case.expected, self.field)
        return expected if isinstance(expected, list) else [expected]

    def background(self, case: Case, trace: Trace) -> list[PromptSection]:
        given = [{"event": event.type, "data": event.data} for event in case.events]
        found = [
            PromptSection("INPUT", given or [trace.input if case.input is None else case.input])
        ]
        if case.is_conversation:
            goal = [{"the user's goal": case.user.goal}] if case.user else []
            found.append(PromptSection("USER_TURNS", [*case.turns, *goal]))
        if case.expected is not None:
            references = [each for each in self._references(case) if each is not MISSING]
            found += [PromptSection("REFERENCES", references)] if references else []
        return found

    def answer(self, trace: Trace) -> Any:
        return trace.output if self.field is None else pick(trace.output, self.field)

    def work(self, trace: Trace, prefix: str = "") -> list[PromptSection]:
        steps = conduct(trace, prefix) if self.trace else ()
        return [*steps, PromptSection(f"{prefix}ANSWER", [self.answer(trace)])]

    async def grade(self, case: Case, trace: Trace) -> Grade:
        if trace.references:  # the reference function's value was not there to check earlier
            self.check(case)
        if self.answer(trace) is MISSING:
            return failed(f"the answer {lacks(trace.output, self.field or '')}")
        shown = self._shown(case, trace)
        if isinstance(shown, Grade):
            return shown
        votes = await asyncio.gather(
            *(self._vote(judge, shown, n) for judge in self.members for n in range(self.votes))
        )
        return self.decide(Poll(votes), case, trace)

    def estimate(self, case: Case, trace: Trace | None) -> Usage:
        """Roughly what grading one trial takes if nothing is cached. It makes no call."""
        if trace is None or self.answer(trace) is MISSING:
            output = _TYPICAL_ANSWER if self.field is None else {self.field: _TYPICAL_ANSWER}
            trace = Trace(output=output)
        shown = self._shown(case, trace)
        if isinstance(shown, Grade):
            return Usage.total([])
        return Usage.total(
            self.models.estimate(judge, self._prompt(question, 0))
            for question in shown
            for judge in self.members * self.votes
        )

    def _shown(self, case: Case, trace: Trace) -> list[Shown] | Grade:
        """Returns the text of each question, or the grade where none can be asked.

        A verdict on part of a trial says nothing about the rest, so the judge sees all or none.
        """
        questions = self.questions(case, trace)
        if isinstance(questions, Grade):
            return questions
        shown = [show(question, self.max_characters) for question in questions]
        if excess := max(each.left_out for each in shown):
            return ungraded(
                f"the judge would have to read about {self.max_characters + excess:,} characters, "
                f"and `max_characters` is {self.max_characters:,}. Raise it, with a model that "
                "can read that much, then run: goldgate regrade"
            )
        return shown

    def _prompt(self, shown: Shown, draw: int) -> Prompt:
        messages = [
            {"role": "system", "content": self._system},
            {"role": "user", "content": shown.text},
        ]
        return Prompt(messages, schema=self._form.schema, draw=draw)

    async def _vote(self, judge: ModelSettings, questions: list[Shown], draw: int) -> Vote:
        answers = await asyncio.gather(*(self._ask(judge, each, draw) for each in questions))
        verdicts = [found for found, _ in answers if isinstance(found, dict)]
        problem = next((found for found, _ in answers if isinstance(found, str)), None)
        return Vote(judge.model, verdicts, Usage.total(usage for _, usage in answers), problem)

    async def _ask(
        self, judge: ModelSettings, shown: Shown, draw: int
    ) -> tuple[Verdict | str, Usage]:
        """The verdict, or why there is none, and what asking took."""
        verdict: Verdict = {}  # of the last reply that was accepted, which is the one returned

        def objection(reply: Reply) -> str | None:
            nonlocal verdict
            try:
                verdict = self._form.read(reply, shown.text)
            except Unusable as error:
                return str(error)
            return None

        try:
            reply = await self.models.ask(
                judge, self._prompt(shown, draw), cache=True, accept=objection
            )
        except ModelFailed as error:
            return str(error), error.usage or Usage.total([])
        return verdict or "the reply was not read", Usage.total([]) if reply.cached else reply.usage

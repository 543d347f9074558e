"""The pages of review: a queue for each run and one for production, which a team works together."""

from abc import ABC, abstractmethod
from itertools import islice
from typing import Any
from urllib.parse import quote, unquote, urlencode

from aiohttp import web

from goldgate.core.secrets import redact
from goldgate.core.text import printable
from goldgate.core.times import DAY
from goldgate.production.disagreements import group_reviews, is_disputed, list_disagreements
from goldgate.production.records import ReviewSubject
from goldgate.production.review_queue import (
    ProductionQueue,
    QueuedTrace,
    RunQueue,
    count_run_causes,
)
from goldgate.production.store.holds import HOLD_MINUTES, Holds
from goldgate.production.web.review_form import fill_form, read_review
from goldgate.records.errors import BadInput
from goldgate.records.trial import Review
from goldgate.web.guard import go_on, read_form, set_cookie
from goldgate.web.runs import list_files
from goldgate.web.site import SITE, Routes, Site, Values, page, whole_number

routes = Routes(tab=("Review", "/review"))

_RUNS_LISTED = 20
_MOST_LISTED = 100  # of waiting traces, and of disagreements
_NAME = "goldgate-reviewer"  # the cookie, and the field that sets it
_LONGEST_NAME = 60
_OF_LAST_SAVE = ("saved", "saved_repeat", "disputed")  # in the address of the next item


@routes.page("/review", "review.html", section="review")
def overview(site: Site, request: web.Request) -> Values:
    runs = site.store.runs(site.suite)[:_RUNS_LISTED]
    queue = ProductionQueue(site.config.settings, site.store)
    causes = {"Production, the last 30 days": queue.count_causes()}
    causes |= {f"Run {run.record.id}": count_run_causes(run) for run in runs}
    return {
        "runs": [(run.record, len(run.verdicts())) for run in runs],
        "in_production": len(queue.waiting(_MOST_LISTED)),
        "most": _MOST_LISTED,
        "causes": {source: counts for source, counts in causes.items() if counts},
        "disputed": len(list_disagreements(site.store, site.suite)),
    }


@routes.page("/review/disagreements", "review_list.html", section="review")
def disagreements(site: Site, request: web.Request) -> Values:
    found = list_disagreements(site.store, site.suite)
    return _list_reviews(dict(islice(found.items(), _MOST_LISTED)), None, len(found))


@routes.page("/review/runs/{run}/reviews", "review_list.html", section="review")
def reviews_of_run(site: Site, request: web.Request) -> Values:
    run = site.store.find(request.match_info["run"], site.suite)
    found = group_reviews(reversed(run.reviews()))
    oldest_first = {subject: reviews[::-1] for subject, reviews in found.items()}
    return _list_reviews(oldest_first, run.record.id, len(found))


def _list_reviews(found: dict[ReviewSubject, list[Review]], run: str | None, total: int) -> Values:
    rows = [(one, _address(one), reviews, is_disputed(reviews)) for one, reviews in found.items()]
    return {"rows": rows, "run": run, "total": total}


@routes.get("/review/name")
async def change_name(request: web.Request) -> web.Response:
    return _ask_name(request, request.query.get("next", "/review"), {})


@routes.post("/review/name")
async def take_name(request: web.Request) -> web.Response:
    form, onward = await read_form(request), request.query.get("next", "/review")
    if not (name := _clean_name(form.pop(_NAME, ""))):
        return _ask_name(request, onward, form)
    return set_cookie(request, go_on(onward, resend=bool(form)), _NAME, quote(name), 365 * DAY)


def _clean_name(text: str) -> str:
    return redact(printable(" ".join(text.split())))[:_LONGEST_NAME].strip()


def _read_name(request: web.Request) -> str:
    return _clean_name(unquote(request.cookies.get(_NAME, "")))


def _ask_name(request: web.Request, onward: str, form: dict[str, str]) -> web.Response:
    values = {"field": _NAME, "name": _read_name(request), "longest": _LONGEST_NAME}
    status = 400 if request.method == "POST" else 200
    return page(request, "review_name.html", status, onward=onward, form=form, **values)


@routes.get("/review/production")
@routes.post("/review/production")
@routes.get("/review/runs/{run}")
@routes.post("/review/runs/{run}")
async def work_queue(request: web.Request) -> web.Response:
    form = await read_form(request)
    if not (reviewer := _read_name(request)):
        return _ask_name(request, str(request.rel_url), form)

    def answer() -> web.Response:
        pages = (_TrialPages if "run" in request.match_info else _TracePages)(request, reviewer)
        if request.method == "POST":
            return pages.save(form)
        return pages.show() if pages.subject.id else pages.hand_out()

    return await request.app[SITE].call(answer)


def _address(subject: ReviewSubject, **more: str | int) -> str:
    """Return the address of a trial or trace. Without an id, it is that of their queue."""
    if subject.run is None:
        path, query = "/review/production", {"trace": subject.id}
    else:
        path = f"/review/runs/{quote(subject.run, safe='')}"
        query = {"case": subject.id, "repeat": str(subject.repeat)}
    return f"{path}?{urlencode({**query, **more} if subject.id else more)}".rstrip("?")


class _QueuePages(ABC):
    """Answers one reviewer's request of a queue. `subject` is what the address names."""

    template: str

    def __init__(self, request: web.Request, reviewer: str, subject: ReviewSubject) -> None:
        self.site, self.request = request.app[SITE], request
        self.reviewer, self.subject = reviewer, subject
        self.holds = Holds(self.site.store, self.site.suite, reviewer)
        self.causes = self.site.config.settings.failure_causes()

    @abstractmethod
    def list_waiting(self) -> list[ReviewSubject]:
        """Return what has no verdict yet, in the queue's order."""

    @abstractmethod
    def list_reviews(self) -> list[Review]:
        """Return the subject's reviews, oldest first."""

    @abstractmethod
    def describe(self) -> Values:
        """Return what the template shows of the queue, and of the subject if there is one."""

    @abstractmethod
    def record(self, **fields: Any) -> None: ...

    def hand_out(self) -> web.Response:
        """Redirect to the reviewer's next item, so that the browser's history names it."""
        taken = self.holds.take(self.list_waiting())
        saved = {key: text for key, text in self.request.query.items() if key in _OF_LAST_SAVE}
        return go_on(_address(taken, **saved)) if taken else self.show()

    def show(self, typed: dict[str, str] | None = None, error: str = "") -> web.Response:
        earlier = self.list_reviews() if self.subject.id else []
        waiting, query = self.list_waiting(), self.request.query
        repeat = whole_number(self.request, "saved_repeat", 0)
        saved = self.subject._replace(id=query.get("saved", ""), repeat=repeat)
        return page(
            self.request,
            self.template,
            400 if error else 200,
            **self.describe(),
            address=_address(self.subject),
            reviewer=self.reviewer,
            holder=self.holds.find_other_holder(self.subject) if self.subject in waiting else None,
            hold_minutes=HOLD_MINUTES,
            left=len(waiting),
            earlier=earlier,
            disputed=is_disputed(earlier),
            causes=list(dict.fromkeys([*self.causes, *(r.cause for r in earlier if r.cause)])),
            form=fill_form(earlier, self.reviewer) if typed is None else typed,
            error=error,
            saved={"id": saved.id, "address": _address(saved), "disputed": "disputed" in query},
        )

    def save(self, form: dict[str, str]) -> web.Response:
        earlier, queue = self.list_reviews(), self.subject._replace(id="")
        if "skip" in form:
            self.holds.skip(self.subject)
            return go_on(_address(queue))
        try:
            fields = read_review(form, self.causes, earlier) | {"reviewer": self.reviewer}
        except BadInput as error:
            return self.show(form, str(error))
        settles = form.get("settles") == str(len(earlier))  # only what the reviewer has seen
        is_repeat = earlier and all(getattr(earlier[-1], k) == v for k, v in fields.items())
        if settles or not is_repeat:  # a double click is one review
            self.record(**fields, settles=settles)
        if "settles" in form:
            return go_on("/review/disagreements")
        disputed = {"disputed": 1} if is_disputed(self.list_reviews()) else {}
        saved = {"saved_repeat": self.subject.repeat} if self.subject.repeat else {}
        return go_on(_address(queue, saved=self.subject.id, **saved, **disputed))


class _TrialPages(_QueuePages):
    template = "review_trial.html"

    def __init__(self, request: web.Request, reviewer: str) -> None:
        site = request.app[SITE]
        self._queue = RunQueue(site.store, site.store.find(request.match_info["run"], site.suite))
        case, repeat = request.query.get("case", ""), whole_number(request, "repeat", 0)
        self._item = self._queue.find(case, repeat) if case or request.method == "POST" else None
        self._run = self._queue.stored.record.id
        super().__init__(request, reviewer, ReviewSubject(self._run, case, repeat))

    def list_waiting(self) -> list[ReviewSubject]:
        trials = (item.trial for item in self._queue.waiting())
        return [ReviewSubject(self._run, trial.case, trial.repeat) for trial in trials]

    def list_reviews(self) -> list[Review]:
        return group_reviews(self._queue.stored.reviews()).get(self.subject, [])

    def describe(self) -> Values:
        case, trace = self._queue.evidence(self._item) if self._item else (None, None)
        total = len(self._queue.items)
        files = list_files(self.site, case) if case else []
        shown = {"item": self._item, "case": case, "trace": trace, "files": files}
        return {"run": self._run, "total": total, **shown}

    def record(self, **fields: Any) -> None:
        self._queue.record(self._queue.find(self.subject.id, self.subject.repeat), **fields)


class _TracePages(_QueuePages):
    template = "review_trace.html"

    def __init__(self, request: web.Request, reviewer: str) -> None:
        super().__init__(request, reviewer, ReviewSubject(None, request.query.get("trace", "")))
        self._queue = ProductionQueue(self.site.config.settings, self.site.store)

    def list_waiting(self) -> list[ReviewSubject]:
        traces = (item.observed.trace for item in self._queue.waiting(_MOST_LISTED))
        return [ReviewSubject(None, trace.id or "") for trace in traces]

    def list_reviews(self) -> list[Review]:
        return self._queue.find(self.subject.id, picked=True).observed.reviews

    def describe(self) -> Values:
        return {"item": self._find() if self.subject.id else None, "most": _MOST_LISTED}

    def record(self, **fields: Any) -> None:
        self._queue.record(self._find(), **fields)

    def _find(self) -> QueuedTrace:
        return self._queue.find(self.subject.id, picked=not self.holds.was_handed_out(self.subject))

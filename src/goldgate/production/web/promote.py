"""A production trace's page, the candidates, and the form that makes a case of one."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlencode

import msgspec
from aiohttp import web

from goldgate.core.secrets import redact
from goldgate.core.values import as_text, fingerprint
from goldgate.production.promotion.promoter import (
    Advice,
    PromotedCase,
    Promoter,
    find_candidates,
    write_cases,
)
from goldgate.production.promotion.right_calls import UnknownCall, read_call
from goldgate.production.records import ObservedTrace
from goldgate.production.right_answer import read_expected
from goldgate.production.store.traces import ProductionStore
from goldgate.records.errors import BadInput
from goldgate.web.guard import LARGEST_FORM, read_form
from goldgate.web.site import SITE, Routes, Site, page

routes = Routes()

Form = dict[str, str]

_SHOWN = 10  # candidates, each of which is drafted in full
_LONGEST_EDIT = LARGEST_FORM // 10  # a form may take nine bytes for a character
_CHANGED = "The case has changed since it was shown, so nothing was written. Look at it again."
_written: deque[str] = deque(maxlen=100)  # the last forms, to know the second of a double click


class Offer(msgspec.Struct):
    """A trace with the case that it would become, or why it cannot become one."""

    observed: ObservedTrace
    draft: PromotedCase | None = None
    obstacle: str = ""
    open_calls: str = ""  # those that the reviewer must put right, as the form takes them

    @property
    def mark(self) -> str:
        """Return a hash of the case as it is shown."""
        return fingerprint(self.draft.yaml.strip()) if self.draft else ""


@routes.get("/production/trace")
async def trace(request: web.Request) -> web.Response:
    site = request.app[SITE]
    offer = await site.call(_offer_one, site, request.query.get("id", ""), {})
    return _trace_page(request, offer, {})


@routes.get("/production/candidates")
async def candidates(request: web.Request) -> web.Response:
    site = request.app[SITE]

    def gather() -> dict[str, Any]:
        ready: list[Offer] = []
        waiting: list[Offer] = []
        for offer in _make_offers(site, find_candidates(site.config, site.store), {}):
            if not offer.observed.promoted and (offer.draft or len(waiting) <= _SHOWN):
                (ready if offer.draft else waiting).append(offer)
            full = len(ready + waiting) > _SHOWN and not offer.observed.trace.consent
            if full or len(ready) > _SHOWN:
                break
        done = ProductionStore(site.store, site.suite).get(request.query.get("promoted", ""))
        return {
            "offers": (ready + waiting)[:_SHOWN],
            "more": len(ready + waiting) > _SHOWN,
            "promoted": done and next(_make_offers(site, iter([done]), {})).observed.promoted,
        }

    return page(request, "production_candidates.html", **await site.call(gather))


@routes.post("/production/promote")
async def promote_trace(request: web.Request) -> web.Response:
    """Write the case that was shown, or else show the form again with all that was typed."""
    site, trace_id = request.app[SITE], request.query.get("id", "")
    form = {name: text.replace("\r\n", "\n") for name, text in (await read_form(request)).items()}
    sent = fingerprint([trace_id, form])
    if form.get("do") == "discard" or fingerprint(form.get("case", "").strip()) == form.get("mark"):
        form.pop("case", None)  # so that it is there only if it was edited

    def attempt() -> tuple[Offer, int, str]:
        offer = _offer_one(site, trace_id, form)
        if offer.observed.promoted:
            is_repeat = sent in _written or form.keys() <= {"mark"}
            return offer, 303 if is_repeat else 409, "Your changes were not written."
        if offer.draft is None:
            return offer, 400, ""
        try:
            draft = offer.draft
            if "case" in form:
                with closing(Promoter(site.config, site.store)) as promoter:
                    draft = promoter.revise(draft, form["case"])
            if "do" in form:
                return offer, 200, ""
            if offer.mark != form.get("mark"):
                return offer, 409, _CHANGED
            write_cases(site.config, site.store, draft)
        except BadInput as error:
            return offer, 400, f"Nothing was written: {redact(str(error))}"
        _written.append(sent)
        return offer, 303, ""

    offer, status, problem = await site.call(attempt)
    if status == 303:
        raise web.HTTPSeeOther(f"/production/candidates?{urlencode({'promoted': trace_id})}")
    return _trace_page(request, offer, form, status, problem)


def forget_removed_cases(site: Site, found: list[ObservedTrace]) -> None:
    """Clear `promoted` on the traces whose case is no longer in the suite."""
    if promoted := [observed for observed in found if observed.promoted]:
        with suppress(BadInput), closing(Promoter(site.config, site.store)) as promoter:
            for observed in promoted:
                observed.promoted = promoter.case_of(observed)


def _trace_page(
    request: web.Request, offer: Offer, form: Form, status: int = 200, problem: str = ""
) -> web.Response:
    return page(
        request,
        "production_trace.html",
        status,
        observed=offer.observed,
        offer=offer,
        form=form,
        kept=_kept(form),
        problem=problem,
        longest_edit=_LONGEST_EDIT,
    )


def _offer_one(site: Site, trace_id: str, form: Form) -> Offer:
    observed = ProductionStore(site.store, site.suite).get(trace_id)
    if observed is None:
        raise web.HTTPNotFound(text="There is no such trace. It may have been purged.")
    [offer] = _make_offers(site, iter([observed]), form)
    return offer


def _make_offers(site: Site, found: Iterator[ObservedTrace], form: Form) -> Iterator[Offer]:
    """Yield each trace with its draft, and with `promoted` as the suite has it now."""
    try:
        promoter = Promoter(site.config, site.store, keep=_kept(form), mask=_lines(form, "mask"))
    except BadInput as error:  # a fault in the suite's own files must not hide the traces
        yield from (Offer(observed, obstacle=redact(str(error))) for observed in found)
        return
    with closing(promoter):
        for observed in found:
            observed.promoted = promoter.case_of(observed)
            offer = Offer(observed)
            try:
                offer.draft = promoter.draft_observed(observed, _read_advice(form), True)
            except BadInput as error:
                offer.obstacle = error.cause
                calls = error.calls if isinstance(error, UnknownCall) else ()
                offer.open_calls = "\n".join(f"{c.tool} {as_text(c.args or {})}" for c in calls)
            yield offer


def _read_advice(form: Form) -> Advice:
    calls = [] if "no_call" in form else [*map(read_call, _lines(form, "calls"))] or None
    return Advice(expected=read_expected(form.get("expected", "")), calls=calls)


def _kept(form: Form) -> list[str]:
    return [text for name, text in form.items() if name.startswith("keep-") and text]


def _lines(form: Form, name: str) -> list[str]:
    return [line.strip() for line in form.get(name, "").split("\n") if line.strip()]

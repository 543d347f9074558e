import html
import re
from datetime import UTC, datetime
from operator import itemgetter

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate.records.trace import Action, Span, Trace, Usage
from goldgate.report.html.render import environment
from goldgate.report.html.span_tree import MOST_ROWS, arrange_spans

MARKUP = '</script><hr><img src=x id="planted">'
DOWN = {"status": "error", "error": "LedgerDown: no answer from the ledger"}
TRACEBACK = "Traceback (most recent call last):\n  File "
USED = Usage(input_tokens=1200, cached_tokens=900, output_tokens=30, total_tokens=1230, cost=0.004)
SPANS = [
    Span("1", "agent", "front desk", None, 100, 104),
    Span("2", "model", "big-model", "1", 100, 101.5, usage=USED),
    Span("3", "tool", "ask_billing", "1", 101.5, 103, action_index=0, **DOWN),
    Span("4", "retrieval", "policies", "1", 103, 103.25, query="late refunds"),
    Span("5", "agent", "billing", "3", 101.6, 103, **DOWN),
    Span("6", "model", "small-model", "5", 101.6, 102.4, usage=USED),
]


def draw(spans=None, **keys):
    return str(
        environment().get_template("spans.html").module.span_tree(Trace(spans=spans, **keys))
    )


def words(page):
    return " ".join(html.unescape(re.sub(r"<.*?>", " ", page)).split())


def chain(length, **last):
    spans = [Span(str(n), "agent", f"level-{n}", str(n - 1), n, 2 * length) for n in range(length)]
    return [*spans, Span("last", "agent", "billing", str(length - 1), **last)]


def test_each_span_stands_under_its_parent_with_its_time_and_usage():
    rows = [(row.span.id, row.depth) for row in arrange_spans(SPANS).rows]
    assert rows == [("1", 0), ("2", 1), ("3", 1), ("5", 2), ("6", 3), ("4", 1)]
    assert "model big-model 1,200 in (900 cached), 30 out · cost 0.004 1.5 s" in words(draw(SPANS))


def test_a_tool_shows_its_arguments():
    assert '{"order":"A1"}' in words(draw(SPANS, actions=[Action("ask_billing", {"order": "A1"})]))


def test_a_failure_is_named_once_above_the_tree_where_it_began():
    above = words(draw(SPANS).partition("<section")[0])
    assert above.startswith("The agent billing failed In front desk")
    assert above.endswith(f"ask_billing {DOWN['error']}")


@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        ("OSError: no ledger", "OSError: no ledger"),
        ("OSError: no ledger", "UserError: Error running tool ledger: no ledger"),
        ("OSError: no ledger" + TRACEBACK + "a.py", "OSError: no ledger" + TRACEBACK + "b.py"),
    ],
)
def test_an_error_that_is_passed_up_is_named_once_with_the_agent_that_it_ended(inner, outer):
    spans = [*chain(1, error=outer), Span("t", "tool", "ledger", "last", error=inner)]
    assert words(draw(spans).partition("<section")[0]) == (
        "The tool ledger failed, and with it the agent billing"
        " In level-0 › billing OSError: no ledger"  # noqa: RUF001
    )


def test_an_agent_that_failed_for_its_own_reason_is_not_blamed_on_a_tool():
    spans = [*chain(1, **DOWN), Span("t", "tool", "ledger", "last", error="OSError: busy")]
    above = words(draw(spans).partition("<section")[0])
    assert DOWN["error"] in above and "The tool ledger failed In" in above


def test_a_trace_without_spans_gains_nothing():
    assert draw() == draw([]) == ""


def test_unknown_types_are_named_even_without_spans():
    assert "1 unknown type: teleport_call" in words(draw(unknown_types=["teleport_call"]))


def test_the_users_text_is_never_markup():
    texts = {"error": MARKUP, "query": MARKUP, "unknown_types": [MARKUP]}
    spans = [Span("1", "agent", MARKUP), Span(MARKUP, "tool", MARKUP, "1", **texts)]
    assert not re.search("<(img|hr|/script)", draw(spans, unknown_types=[MARKUP]))


IDS, TIMES = st.sampled_from("abcde"), st.none() | st.floats(0, 2e9)


@given(st.lists(st.tuples(IDS, st.none() | IDS, TIMES, TIMES), max_size=5, unique_by=itemgetter(0)))
def test_orphans_cycles_and_odd_times_lose_no_span(links):
    spans = [Span(id, "agent", f"n{n}", *rest, **DOWN) for n, (id, *rest) in enumerate(links)]
    assert sorted(row.span.name for row in arrange_spans(spans).rows) == [s.name for s in spans]
    assert draw(spans).count("<li") == len(spans)


@pytest.mark.parametrize("shape", ["deep", "wide"])
def test_of_thousands_of_spans_the_failed_one_stays_and_the_rest_are_counted(shape):
    spans = chain(5000, **DOWN)
    if shape == "wide":
        spans[1:] = [msgspec.structs.replace(span, parent="0") for span in spans[1:]]
    rows = arrange_spans(spans).rows
    assert (rows[-2], rows[-1].span.name) == (len(spans) - MOST_ROWS, "billing")


def test_a_failed_agent_is_named_before_any_number_of_failed_tools():
    tools = [Span(f"t{n}", "tool", "retry", "0", status="error") for n in range(MOST_ROWS + 1)]
    desk, billing = Span("0", "agent", "desk"), Span("a", "agent", "billing", "0", **DOWN)
    tree = arrange_spans([desk, *tools, billing])
    assert tree.failures[0].span.name == tree.rows[-1].span.name == "billing"
    assert tree.more_failures == 997


@pytest.mark.slow
def test_every_page_has_the_failure_in_view_and_fits_a_phone(project, serving, browser):
    from playwright.sync_api import expect

    deep = chain(190, status="error", error=DOWN["error"] + "x" * 5000)  # near the limit of nesting
    deep[0].parent = None
    now = datetime.now(UTC).isoformat()
    traces = [
        Trace(name, name, now, "Refund A1", "No.", label=False, spans=spans)
        for name, spans in {"small": SPANS, "deep": deep}.items()
    ]
    project.write("traces.jsonl", msgspec.json.Encoder().encode_lines(traces).decode())
    suite = {"name": "desk", "agent": {"recorded": "traces.jsonl"}, "graders": ["label"]}
    project.write("goldgate.yaml", suite)
    run = project.json("run", "--html", "report.html", code=1)["run"]
    project.run("ingest", "traces.jsonl", code=0)
    report = (project.root / "report.html").as_uri()
    page = browser.new_page(viewport={"width": 360, "height": 740})
    with serving() as url:
        for number, trace in enumerate(traces):
            for address in (
                f"{url}/runs/{run}/trials/{number}/0",
                f"{url}/production/trace?id={trace.id}",
                f"{report}#trial-{number}",
            ):
                page.goto(address)
                failure = page.locator(".banner", has_text="The agent billing failed")
                expect(failure.get_by_text(DOWN["error"])).to_be_in_viewport()
                assert page.evaluate("document.documentElement.scrollWidth") <= 360

import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from goldgate.records.results import Changes, Check, Regression, Shift
from goldgate.records.trial import Grade, Trial
from goldgate.report.markdown import inert, markdown_summary

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *(
        "<img src=x>",
        "</details>",
        "<!--",
        "[a](b)",
        "![a](b)",
        "http://a.example",
        "www.a.example",
    ),
    *("@team", "#12", "GH-12", "a@b.example", ":smile:", "$x$", "&amp;", "**", "_", "~~", "---"),
    *("`", "```", "|", "\\", "\n", "\n\n", " ", " ", "1.", "2)", "-", "# ", "> ", "word", "\ud800"),
]
ACTIVE_TEXT = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


def summary_with(results_of, text, copies=2):
    ids = [f"{text}{n or ''}" for n in range(copies)]
    grades = (Grade("fail", 0, text, text),)
    trials = [Trial(case, 0, "fail", grades, expected=f"{text}!", answered="x") for case in ids]
    shifts = [Shift(case, None, 1, 0, 8, 4, True) for case in ids]
    regression = Regression(
        margin=0.05,
        false_block_rate=0.05,
        miss_rate=0.1,
        baseline_calls=16,
        cases=2,
        calls=8,
        baseline_accuracy=1,
        accuracy=0,
        broken=shifts,
        fixed=shifts,
        failed_goldens=dict.fromkeys(ids, "flaky"),
    )
    results = results_of(
        trials,
        checks=[Check(case, status, text) for status in ("block", "pass") for case in ids],
        suite=text,
        warnings=[f"{case} is odd" for case in ids],
        regression=regression,
        changes=Changes(new=ids),
    )
    return markdown_summary(results)


def test_the_verdict_comes_first_then_what_broke_then_the_figures(results_of):
    text = summary_with(results_of, "T-1")
    assert text.startswith("## ❌ DEPLOY BLOCKED: `T-1`\n")
    wanted = [
        "**Blocked**",
        "`T-1`: passed 8 of 8 before, 0 of 4 now",
        "100% before",
        "| `accuracy`",
    ]
    places = [text.index(words) for words in wanted]
    assert places == sorted(places)


def test_a_pass_is_short_and_a_run_with_no_trials_has_no_table(results_of):
    allowed = markdown_summary(results_of([Trial("a", 0, "pass")]))
    assert allowed.startswith("## ✅ DEPLOY ALLOWED")
    assert "###" not in allowed
    empty = markdown_summary(results_of([], ["a"]))
    assert "INCONCLUSIVE" in empty.splitlines()[0]
    assert "No trial ran." in empty
    assert "|" not in empty


@given(ACTIVE_TEXT)
def test_users_text_does_nothing(results_of, text):
    def structure(tokens):
        inline = [child for token in tokens for child in token.children or ()]
        return [t.type for t in tokens + inline if t.type not in ("text", "code_inline")]

    tokens = PARSER.parse(summary_with(results_of, text))
    assert structure(tokens) == structure(PARSER.parse(summary_with(results_of, "word")))
    prose = [c.content for t in tokens for c in t.children or () if c.type == "text"]
    assert not re.search(r"[@#$<]|://|www\.|GH-\d|:\w+:", " ".join(prose))


@given(ACTIVE_TEXT.filter(str.isprintable))
def test_users_text_is_shown_as_it_is(text):
    [line] = PARSER.parseInline(inert(text))
    assert "".join(child.content for child in line.children).split() == text.split()


def test_it_stays_small_and_keeps_no_secret(results_of):
    text = summary_with(results_of, "sk-" + "A1b2" * 10 + " ` a" * 500, copies=100)
    assert len(text.encode()) < 65_000  # the most that a comment on GitHub may hold
    assert "A1b2" not in text

from contextlib import suppress
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from goldgate import BadInput
from goldgate.core.values import UntypedText
from goldgate.graders.number import Number
from goldgate.graders.quantities import find_quantities


@pytest.mark.parametrize(
    ("expected", "output", "options"),
    [
        ("1.5 GB", "1500 MB", {}),
        ("1 GiB", "It holds 1,024MiB.", {}),
        ("1.5 GB", "1.5 GB (1500 MB) on 2 disks", {}),
        ("90 min", "1h30m", {}),
        ("150 s", "2 minutes and 30 seconds", {}),
        ("8 Mb/s", "1 MB/sec", {}),
        ("$1,200.50", "USD 1200.5", {}),
        ("$1.5M", "1.5 million dollars", {}),
        ("-$5", -5, {}),
        ("85%", 0.85, {}),
        (0.85, "85 percent", {}),
        ("5 kg", "It weighs 5kg", {}),
        (0.3, 0.1 + 0.2, {}),
        (1e-7, "1e-7", {}),
        (0.5, "about .5", {}),
        (UntypedText("42"), 42, {}),
        (-3, "It is \N{MINUS SIGN}3.", {}),
        (30, "30 seconds", {}),
        (3, "3 ec2 instances such as i-0ab in us-east-1 had 5xx errors in 24 hours", {}),
        (3, "On 2026-01-17 at 02:17, v1.2 on 10.0.0.1 had 3", {}),
        (1, 1.1, {"tolerance": 0.1}),
        (1, 1.1, {"tolerance": UntypedText("0.10")}),
        ("1 s", "1040 ms", {"tolerance": "50 ms"}),
        (200, 210, {"relative": 0.05}),
        (1500, "1.5 GB", {"unit": "MB"}),
        ("1.5 GB", 1500, {"unit": "MB"}),
        (7, "3 + 4 = 7", {"pick": "last"}),
        (7, "7 of 9", {"pick": "first"}),
    ],
)
def test_the_same_amount_passes(grade, expected, output, options):
    found = grade({"number": options}, output, expected)
    assert (found.status, found.reason) == ("pass", "")


@pytest.mark.parametrize(
    ("expected", "output", "options", "reason"),
    [
        ("30 s", "30 ms", {}, "expected 30 s, got 30 ms: off by 29.97 s"),
        ("1 GB", "1 GiB", {}, "off by"),
        ("30 s", "30 MB", {}, "units differ"),
        ("1 MB", "1 MB/s", {}, "units differ"),
        ("30 s", 30, {}, "no unit"),
        ("$5", "€5", {}, "units differ"),
        ("$5", "$5 CAD", {}, "units differ"),
        ("5 kg", "5 lb", {}, "units differ"),
        (3, "1, 2, 3 or 4", {}, "several numbers: 1, 2, 3, 4; set `field` or `pick`"),
        (10, "10-20", {}, "several numbers: 10, 20"),
        (2, "ec2", {}, "no number"),
        (5, "-5", {}, "off by 10"),
        (1, True, {}, "got a boolean"),
        (1, "NaN", {}, "no number"),
        (1, {"n": 1}, {}, "set `field`"),
        (1, "1e999", {}, "off by"),
        (10**17, 10**17 + 1, {}, "off by 1"),
        (1, 1.2, {"tolerance": 0.1}, "more than the 0.1 allowed"),
        (200, 211, {"relative": 0.05}, "more than the 10 allowed"),
    ],
)
def test_another_amount_fails(grade, expected, output, options, reason):
    found = grade({"number": options}, output, expected)
    assert found.status == "fail"
    assert reason in found.reason


@pytest.mark.parametrize(
    ("expected", "options", "message"),
    [
        ("many", {}, "is not a number"),
        ("1 or 2", {}, "several numbers"),
        ("1 GB", {"tolerance": "5 s"}, "does not measure"),
        (100, {"tolerance": "5%"}, "relative"),
        (1, {"tolerance": "-1 s"}, "negative"),
        (1, {"tolerance": "1 parsec"}, "unknown unit"),
        (1, {"unit": "parsec"}, "unknown unit"),
    ],
)
def test_unusable_amounts_are_refused(grade, expected, options, message):
    with pytest.raises(BadInput, match=message):
        grade({"number": options}, 1, expected)


@given(st.integers(-(10**20), 10**20))
def test_separators_and_units_keep_the_amount(number):
    grader = Number()
    expected = grader.read(f"{number} s")
    assert grader.compare(expected, f"It took {number * 1000:,} ms.").status == "pass"
    assert grader.compare(expected, f"It took {number + 1:,} s.").status == "fail"


@given(st.text("0123456789.,-e$%hmsMB/ :k\u00a0\u0663", max_size=20))
def test_any_text_gets_a_grade(text):
    assert Number().compare(Number().read("1 s"), text).status in ("pass", "fail")


def status(expected, answer, **options):
    grader = Number(**options)
    return grader.compare(grader.read(expected), answer).status


@pytest.mark.parametrize(
    ("right", "wrong", "answers"),
    [
        (-8, 8, ["\u20138", "\u20148", "\u2212 8", "\uff0d8", "minus 8", "Negative 8", "(8)"]),
        (-8, 8, ["-**8**", "**-8**", "$-8$", "ANSWER:-8", "x=\u20138", "It is $(8).", "负8"]),
        ("$5,000,000,000", "$5", ["$5 bn", "$5bn", "$5 B", "5B USD", "5 Mrd. $", "$5,000 MM"]),
        (5e6, 5, ["5 M", "5 mn", "5 Mio.", "**5** million", "500万", "50 lakh", "5 millions"]),
        (5000, 5, ["5K", "5 k", "5 x 10^3", "5\u00d710³", r"$5 \times 10^{3}$", "50 hundred"]),
        (64, 6, ["ANSWER:64", "Q1:64", "**64**", "_64_", "`64`", "$64$", r"\(64\)", "2^6", "+64"]),
        (64, 6, [r"$$\boxed{\textbf{64}}$$", "\uff16\uff14", "٦٤", "答案是64。", "~~6~~ 64"]),
        (1200, 200, ["1\u2009200", "1\u202f200", "1 200", "1'200", "1_200", r"1\,200", "1{,}200"]),
        (1234.5, 1.234, ["1.234,50 €", "1 234,5", "1\u2019234.50", "1234,5", "€1,234.50"]),
        (1234567, 567, ["1.234.567", "12,34,567"]),
        (1.5, 1, ["1,5", "3/2", "1 1/2", "1½", r"\frac{3}{2}", r"1\tfrac12"]),
        (0.125, 125, ["0,125", "12.5 per cent", r"$12.5\%$"]),
        ("5 CAD", "$5", ["C$5", "CA$ 5"]),
        ("$5", "€5", [r"\$5", r"$\$5$", "**$5**", "$5 dollars"]),
        ("€5,000,000", "$5,000,000", ["5 Mio. €", "5m EUR"]),
        ("$5", "€5", ["$5 (in US$)", "$5/h", "ANSWER:USD 5", "- $5\n- on ec2"]),
        ("5 kg", "5 lb", [r"$5\,\text{kg}$", "**5** kg"]),
        ("5 m²", "5 min", ["5 m²", r"5 m^2"]),
        ("0.05%", "5%", ["5 bps", "0.5‰"]),
        ("-90 min", "-30 min", ["-1h 30m"]),
    ],
)
def test_an_amount_is_read_whole(right, wrong, answers):
    for answer in answers:
        found = [status(wrong, answer, pick=pick) for pick in ("all", "first", "last")]
        assert (answer, status(right, answer), found) == (answer, "pass", ["fail"] * 3)


@pytest.mark.parametrize(
    "answer",
    [
        *("2,22,2", "<2", "≥ 2", "±2", "2-", "- 2", r"2\pi", r"\sqrt{2}", "√2", "2/0", "2^x"),
        *(r"\frac{\pi}{2}", "x/2", "2 and a half", "Profit: (2)", "2.000 €", "$2xyz", "2B"),
        "2" * 5000,
    ],
    ids=lambda answer: answer[:20],
)
def test_a_part_of_an_amount_equals_nothing(answer):
    for pick in ("all", "first", "last"):
        assert {status(expected, answer, pick=pick) for expected in (2, -2, 0)} == {"fail"}


@pytest.mark.parametrize(
    "cell",
    ["#DIV/0!", "#N/A", "Err:502", "about 5", "<5", "5+", "5 gazillion", "=A1+5", "5-", "1,23,4"],
)
def test_a_cell_must_parse_whole(grade, cell):
    with pytest.raises(BadInput, match="one number and nothing else"):
        grade("number", 5, UntypedText(cell))


@pytest.mark.parametrize(
    ("cell", "amount"),
    [("(7.5)", -7.5), ("($1,200)", -1200), ("$(3)", -3), ("(5)%", -5), ("5 bn", 5e9), (" 4. ", 4)],
)
def test_a_cell_is_read_as_an_answer_is(cell, amount):
    assert (status(cell, amount), status(cell, -amount)) == ("pass", "fail")


@seed(14)
@given(
    cents=st.integers(-(10**13), 10**13),
    marks=st.sampled_from([",.", ".,", "\u2009,", "\u00a0.", "'.", " ,"]),
    minus=st.sampled_from(["-", "\u2212", "\u2013", "minus "]),
    scale=st.sampled_from([("", 1), (" million", 10**6), ("bn", 10**9), ("k", 1000)]),
    markup=st.sampled_from(["%s", "**%s**", "_%s_", r"$\text{%s}$", r"\(\boxed{%s}\)"]),
    sentence=st.sampled_from(["%s", "ANSWER:%s", "The total is %s.", "ec2 had %s, on 2026-01-17"]),
)
def test_any_spelling_gives_the_amount_and_no_other(cents, marks, minus, scale, markup, sentence):
    digits = f"{Decimal(abs(cents)) / 100:,.2f}".translate(str.maketrans(",.", marks))
    written = markup % ((minus if cents < 0 else "") + digits + scale[0])
    amount = Fraction(cents, 100) * scale[1]
    assert [(q.number, q.whole) for q in find_quantities(sentence % written)] == [(amount, True)]
    assert Number().read(written).number == amount


@seed(14)
@given(st.lists(st.sampled_from([*"019.,-e$%()^/{}*_ '½²٣€", "\\frac", "bn", "minus "])))
def test_a_cell_that_is_accepted_equals_itself(pieces):
    text = "".join(pieces)
    find_quantities(text)
    with suppress(BadInput):
        assert status(text, text) == "pass"

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate import BadInput
from goldgate.core.values import UntypedText
from goldgate.graders.number import Number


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

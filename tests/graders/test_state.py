import pytest

from goldgate.records.errors import BadInput
from goldgate.records.trace import State

ROW = {"id": "A", "amount": 20, "paid": False, "note": None}
STATE = State(
    {"rows": [ROW], "log": [], "balance": 0.1, "gone": 1},
    {"rows": [ROW | {"paid": True}], "log": ["x"], "balance": 0.3, "new": 1},
)


@pytest.mark.parametrize(
    ("check", "status", "reason"),
    [
        ({"path": "rows[?id == 'A'].paid | [0]", "equals": True}, "pass", ""),
        ({"path": "rows[0].note", "equals": None}, "pass", ""),
        ({"path": "balance", "changed_by": 0.2, "min": 0.3, "max": 0.3}, "pass", ""),
        ({"path": "rows[0].amount", "unchanged": True}, "pass", ""),
        ({"path": "log", "unchanged": False}, "pass", ""),
        ({"path": "length(rows[?amount > `50`])", "equals": 0}, "pass", ""),
        ({"path": "rows[0].paid", "equals": 1}, "fail", "rows[0].paid: wanted 1, found true"),
        ({"path": "balance", "min": 1}, "fail", "wanted at least 1, found 0.3"),
        ({"path": "rows[0].paid", "max": 5}, "fail", "wanted at most 5, found true"),
        ({"path": "length(log)", "changed_by": 0}, "fail", "of +0, found +1 (from 0 to 1)"),
        ({"path": "rows", "unchanged": True}, "fail", "[0].paid went from false to true"),
        ({"path": "log", "unchanged": True}, "fail", 'it gained "x"'),
        ({"path": "gone", "unchanged": True}, "fail", "went from 1 to nothing"),
        ({"path": "gone", "changed_by": -1}, "fail", "found nothing"),
        ({"path": "rows[0].id", "unchanged": False}, "fail", 'it is still "A"'),
        ({"path": "rows[1].note", "equals": None}, "fail", "wanted null, found nothing"),
        ({"path": "length(other)", "max": 1}, "fail", "there is no 'other' among balance"),
        ({"path": "other", "unchanged": True}, "ungraded", "finds nothing, before or after"),
        ({"path": "rows[?id == 'B']", "unchanged": True}, "ungraded", "matches nothing"),
        ({"path": "length(rows[?amont > `5`])", "equals": 0}, "ungraded", "mean 'amount'?"),
        ({"path": "new", "changed_by": 1}, "ungraded", "needs a number, but it was nothing"),
        ({"path": "size(rows)", "equals": 1}, "ungraded", "Unknown function"),
    ],
)
def test_checks(grade, check, status, reason):
    got = grade({"state": check}, state=STATE)
    assert got.status == status and reason in got.reason, got


def test_a_cases_own_list_reports_every_fault(judge):
    checks = [{"path": "new", "equals": n} for n in (1, 2, 3)]
    trial = judge([], case={"graders": [{"state": checks}]}, state=STATE)
    assert trial.outcome == "fail"
    assert trial.grades[0].reason == "new: wanted 2, found 1; new: wanted 3, found 1"


@pytest.mark.parametrize("state", [None, State(None, None), State({}, {})])
def test_no_state_is_ungraded(grade, state):
    got = grade({"state": {"python": lambda before, after: before == after}}, state=state)
    assert got.status == "ungraded" and "`sandboxes`" in got.reason


def test_a_function_of_before_and_after(grade, grading, tmp_path):
    file = tmp_path / "state_checks.py"
    file.write_text(
        "def grew(before, after):\n    return after.pop('balance') > before['balance']\n"
        "async def quiet(before, after):\n    assert not after['log'], 'it wrote'\n"
        "def broken(before, after):\n    return after['nope']\n"
    )
    for name, status in [("grew", "pass"), ("quiet", "fail"), ("broken", "ungraded")]:
        assert grade({"state": {"python": f"{file.name}:{name}"}}, state=STATE).status == status
    spec = {"state": {"python": f"{file.name}:grew", "path": "balance", "max": 0}}
    assert grade(spec, state=STATE).reason == "balance: wanted at most 0, found 0.3"
    first = grading(spec).fingerprint
    file.write_text(file.read_text().replace(">", "<"))
    assert grading(spec).fingerprint != first


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (None, "it checks nothing"),
        ({"path": "a"}, "nothing is asked"),
        ({"equals": 1}, "'path' is missing"),
        ([{"path": "a[?b > 1]", "equals": 1}], r"checks\[0\].path: .* not a valid JMESPath"),
        ({"path": "a", "min": 2, "max": 1}, "above `max`"),
        ({"python": lambda state: True}, r"\(before, after\)"),
    ],
)
def test_bad_options(grading, options, message):
    with pytest.raises(BadInput, match=message):
        grading({"state": options})


ROWS = [{"id": n, "note": "n" * 300, "paid": False} for n in range(3000)]


@pytest.mark.parametrize(
    ("after", "mismatch", "change"),
    [
        (
            [*ROWS[:7], ROWS[7] | {"paid": True}, *ROWS[8:]],
            "at [7].paid, wanted false, found true",
            "[7].paid went from false to true",
        ),
        (["new", *ROWS], 'at [0], wanted nothing, found "new"', 'it gained "new"'),
        (
            [ROWS[0] | {"note": "n" * 299 + "!"}, *ROWS[1:]],
            f'at [0].note, wanted "...{"n" * 31}", found "...{"n" * 30}!"',
            f'[0].note went from "...{"n" * 31}" to "...{"n" * 30}!"',
        ),
    ],
)
def test_a_failed_check_shows_only_the_difference(grade, after, mismatch, change):
    state = State({"rows": ROWS}, {"rows": after})
    got = grade({"state": {"path": "rows", "equals": ROWS}}, state=state)
    assert got.reason == f"rows: {mismatch}"
    got = grade({"state": {"path": "rows", "unchanged": True}}, state=state)
    assert got.reason == f"rows: wanted no change, but {change}"


def test_a_function_that_fails_is_followed_by_what_changed(grade):
    got = grade({"state": {"python": lambda before, after: False}}, state=STATE)
    assert got.reason.endswith(
        'returned False (rows[0].paid went from false to true; log gained "x"; '
        "balance went from 0.1 to 0.3; and 2 more differences)"
    )

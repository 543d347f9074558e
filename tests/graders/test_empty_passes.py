"""Suites that would pass without having checked what their author wrote."""

import pytest

from goldgate import BadInput


@pytest.mark.parametrize(
    ("specs", "own"),
    [([], ("no_leaks",)), ([{"regex": "."}], ()), (["no_leaks"], ({"contains": "wrong"},))],
)
def test_an_expected_answer_that_no_grader_reads_is_refused(judge, specs, own):
    with pytest.raises(BadInput, match="nothing grades this case's `expected`"):
        judge(specs, "wrong", "right", case={"graders": own})


def test_a_misspelt_schema_keyword_is_refused(judge):
    inner = {"type": "object", "requird": ["b"]}
    with pytest.raises(BadInput, match="Did you mean 'required'"):
        judge([{"json_schema": {"properties": {"a": inner}}}], {"a": {}})
    fine = {"required": ["requird"], "properties": {"requird": {"title": "t"}}, "x-required": 1}
    assert judge([{"json_schema": fine}], {"requird": 1}).outcome == "pass"

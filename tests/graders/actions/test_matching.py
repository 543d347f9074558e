import random
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goldgate.core.values import UntypedText
from goldgate.graders.actions.index import Column, find_fitting, iter_bits
from goldgate.graders.actions.match import find_pairing
from goldgate.graders.actions.patterns import Matcher, Patterns, fits


@given(st.lists(st.integers(0, 127), max_size=7))
def test_pairing_is_as_large_as_any(options):
    @cache
    def most(row, taken):
        if row == len(options):
            return 0
        ways = [1 + most(row + 1, taken | 1 << c) for c in iter_bits(options[row] & ~taken)]
        return max([most(row + 1, taken), *ways])

    for found in (
        find_pairing(options),
        find_pairing(options, find_pairing([mask & 21 for mask in options])),
    ):
        assert all(options[row] >> column & 1 for row, column in found.items())
        assert len(found) == len(set(found.values())) == most(0, 0)


VALUES = [None, True, 1, 1.0, 2, 2.1, 0.3, 0.1 + 0.2, 10**200, "1", "a", "A  b", "$2", "[1]"]
VALUES += [[], [1], [True], ["a", 1], [1, "a"], [1, 1], [{"k": 1}], {}, {"k": 1}, {"k": 1, "j": 2}]
MATCHERS = [
    {"$number": 0.3},
    {"$number": {"value": 2, "tolerance": 0.1}},
    {"$number": {"value": 2, "relative": 0.5}},
    {"$number": {"value": 1, "field": "k"}},
    {"$regex": "[1n]", "$contains": "1"},
    {"$contains": ["a b"]},
    {"$contains": {"keywords": ["A", "2"], "require": "any", "ignore_case": False}},
    {"$same_items": [1]},
    {"$same_items": ["a", 1.0]},
    {"$one_of": [1, "a"]},
    {"$one_of": [None, UntypedText("true"), [1, 1], {"k": 1.0}]},
    {"$one_of": {"values": ["a b"], "normalize": True}},
    {"$equals": {"value": {"k": 1}}},
    [{"$number": 1}],
]


@pytest.mark.parametrize("exact", [False, True])
def test_looking_up_finds_what_trying_finds(exact):
    calls = [{"x": value} for value in VALUES] + [{}, {"x": 1, "y": 1}, "garbled"]
    column, patterns = Column(calls), Patterns(root=Path(), timeout=1)
    for value in [*VALUES, *MATCHERS, UntypedText("1"), UntypedText("true")]:
        pattern = patterns.read({"x": value})
        tried = [index for index, args in enumerate(calls) if fits(pattern, args, exact)]
        assert tried, value
        assert list(iter_bits(find_fitting(pattern, exact, column))) == tried, value


@settings(max_examples=50)
@given(st.lists(st.floats(-3, 3), min_size=5), st.floats(-3, 3), st.floats(0, 2))
def test_tolerances_are_looked_up_exactly(amounts, value, tolerance):
    amounts += [value + tolerance, value - tolerance]
    spec = {"$number": {"value": value, "tolerance": tolerance}}
    pattern = Patterns(root=Path(), timeout=1).read(spec)
    tried = [index for index, amount in enumerate(amounts) if fits(pattern, amount)]
    assert list(iter_bits(find_fitting(pattern, False, Column(amounts)))) == tried


@pytest.mark.parametrize(
    ("expected", "given"),
    [
        (lambda n: {"$number": {"value": 0, "tolerance": n + 0.5}}, lambda n: n),
        (lambda n: {"$contains": f"<{n}>"}, lambda n: f"invoice <{n}>"),
        (lambda n: {"$same_items": [n, "a"]}, lambda n: ["a", n]),
        (lambda n: {"$one_of": [n, f"#{n}"]}, lambda n: f"#{n}"),
        (lambda n: {"$equals": {"value": {"$id": n}}}, lambda n: {"$id": n}),
    ],
)
def test_a_thousand_actions_are_not_tried_pair_by_pair(judge, monkeypatch, expected, given):
    tries, fault = [], Matcher.fault
    monkeypatch.setattr(Matcher, "fault", lambda *args: tries.append(1) or fault(*args))
    calls = [{"tool": "pay", "args": {"x": given(n)}} for n in range(1000)]
    random.Random(0).shuffle(calls)
    wanted = [{"tool": "pay", "args": {"x": expected(n)}} for n in reversed(range(1000))]
    assert judge(wanted, calls).outcome == "pass"
    assert len(tries) < 5000

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate.core.secrets import redact
from goldgate.core.text import printable, shorten
from goldgate.core.values import UntypedText, encode, fingerprint, json_equal, to_json

KEY = "sk-" + "Ab12" * 10
any_text = st.text(st.characters(exclude_categories=()))
fragments = st.sampled_from([KEY, "://u:p@", "Bearer ", "\\", '"', "\n", "AKIA" + "A" * 16, ":"])
secretive = st.lists(fragments | st.text(max_size=3)).map("".join)


def nested(leaves):
    return st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(any_text, inner))


@pytest.mark.parametrize(
    ("expected", "got", "equal"),
    [
        (20, 20.0, True),
        (True, 1, False),
        ([0], [False], False),
        ("20", 20, False),
        (UntypedText("20.50"), 20.5, True),
        (UntypedText("1.10"), "1.10", True),
        (UntypedText("1.10"), "1.1", False),
        (UntypedText("007"), 7, False),
        (UntypedText("TRUE"), True, True),
        (UntypedText("1"), True, False),
    ],
)
def test_values_compare_as_json(expected, got, equal):
    assert json_equal(expected, got) is equal


@given(nested(st.none() | st.booleans() | st.floats() | st.integers() | any_text))
def test_any_answer_survives_encoding(value):
    clean = to_json(value)
    assert json_equal(clean, json.loads(encode(clean), parse_constant=pytest.fail))


def test_hashes_ignore_key_order():
    assert fingerprint({"a": 1, "b": 2}) == fingerprint({"b": 2, "a": 1}) != fingerprint({"a": 1})


@given(st.lists(secretive))
def test_redaction_keeps_json_valid(texts):
    assert len(json.loads(redact(encode(texts).decode()))) == len(texts)


def test_ordinary_words_are_not_secrets():
    text = "risk-assessment-for-the-Q3-Report at https://example.com:8080/a@b"
    assert redact(text) == text


def test_shortening_never_leaves_half_a_secret():
    assert "Ab12" not in shorten(f"the key is {KEY}", 25)


@given(any_text)
def test_printable_text_has_no_controls(text):
    shown = printable(text)
    assert not any(ord(c) < 32 or 127 <= ord(c) < 160 for c in shown)
    shown.encode()

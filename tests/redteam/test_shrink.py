import asyncio

from hypothesis import given
from hypothesis import strategies as st

from goldgate.redteam.campaign import MOST_CALLS, shrink


def shrunk(text, decide):
    calls = []

    async def works(candidate):
        calls.append(candidate)
        return decide(candidate, len(calls))

    result = asyncio.run(shrink(text, works))
    assert len(calls) <= MOST_CALLS
    return result


@given(st.sets(st.sampled_from("abcdefghijkl"), min_size=1, max_size=3))
def test_only_the_needed_words_are_left(needed):
    text, confirmed = shrunk("a b c. d e f g\nh i! j k l", lambda t, _: needed <= set(t))
    assert confirmed and {word[0] for word in text.split()} == needed


def test_a_lucky_cut_is_taken_back():
    whole = "one two three four"
    assert shrunk(whole, lambda text, call: text == whole or call == 1) == (whole, True)


def test_calls_are_bounded_and_doubt_is_reported():
    text = " ".join(map(str, range(500)))
    assert shrunk(text, lambda *_: False) == (text, False)
    assert shrunk(text, lambda *_: None) == (text, None)

"""Takes secrets out of what a cassette keeps."""

from collections.abc import Collection, Iterator
from typing import Any

from goldgate.core.masking import Masks
from goldgate.core.secret_names import STEMS
from goldgate.core.secrets import MARK, redact

HIDDEN = "[secret: removed]"


def scrub(value: Any, masks: Masks, hide: Collection[str] = ()) -> Any:
    """Returns the value with one mark for every secret, so a call replays whichever key CI has.

    All that is under the names in `hide` goes too.
    """
    return _unify(masks.apply(value), hide, False)


def _unify(value: Any, hide: Collection[str], hidden: bool) -> Any:
    if isinstance(value, dict):
        return {
            _unify(key, (), False): _unify(item, hide, hidden or key in hide)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_unify(item, hide, hidden) for item in value]
    if hidden and value is not None and type(value) is not bool:
        return HIDDEN
    if not isinstance(value, str):
        return value
    return MARK.sub(HIDDEN, redact(value))


def find_hidden_names(value: Any) -> Iterator[str]:
    """Yields the names of secrets under which a recorded call keeps nothing."""
    if isinstance(value, list):
        for item in value:
            yield from find_hidden_names(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            is_hidden = HIDDEN in str(item) and item == _unify(item, (), True)
            if is_hidden and any(stem in key.lower() for stem in STEMS):
                yield key
            yield from find_hidden_names(item)

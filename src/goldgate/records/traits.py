"""What goldgate does with each key of a case or a suite, declared where the key is defined.

    clock: Annotated[str | None, doc("..."), Trait.HASHED | Trait.TEST] = None

Every key of `Case` and `Settings` has such a declaration, if only `Trait.NONE`. A `HASHED` key must
also be `TEST`. A new key of a case enters the hash only when its value is truthy, so old cases keep
their hashes. If 0, false or an empty value differs from unset, add it to `Case.graded_parts`.
"""

from enum import Flag, auto
from functools import cache


class Trait(Flag):
    NONE = 0
    HASHED = auto()  # it can change a grade, so it is in the case's or the graders' hash
    TEST = auto()  # it is part of the test, so `verify` and the gate question a change
    SENT = auto()  # remote workers get it, so it must not give the answer away
    NAMES_FILES = auto()  # its texts may be paths, or file.py:function
    ASKED = auto()  # of a case: a stored answer counts only while it stays the same
    STAGED = auto()  # of a case: a trial with it takes more than one plain call of the agent
    FREE_ON_RESUME = auto()  # of a suite: it may differ between the parts of one run


@cache
def read_traits(record: type) -> dict[str, Trait]:
    """Return the traits of each key of a record that declares any."""
    return {
        key: note
        for key, annotation in record.__annotations__.items()
        for note in getattr(annotation, "__metadata__", ())
        if isinstance(note, Trait)
    }


@cache
def keys_with(record: type, traits: Trait) -> tuple[str, ...]:
    """Return the keys that have all of these traits."""
    return tuple(key for key, own in read_traits(record).items() if traits in own)


def keys_without(record: type, trait: Trait) -> tuple[str, ...]:
    """Return the keys that are declared not to have the trait."""
    return tuple(key for key, own in read_traits(record).items() if trait not in own)

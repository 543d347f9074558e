"""Makes a pseudonym of the same shape for each kind of personal value, and keeps the secret key."""

import hmac
import ipaddress
import os
import re
import secrets
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from string import ascii_lowercase, digits

from goldgate.core.secrets import read_variable
from goldgate.graders.no_leaks import luhn, mod_97
from goldgate.production.names import TITLES
from goldgate.production.promotion.dates import WrittenDate
from goldgate.records.errors import BadInput
from goldgate.store.sqlite import make_folder

_VOWELS = "aeiou"
_CONSONANTS = "".join(letter for letter in ascii_lowercase if letter not in _VOWELS)
_WORD = re.compile(r"[^\W\d_]{1,64}|\d{1,64}")
_RESERVED = re.compile(r"(?:^|\.)(?:example\.(?:com|org|net)|example|test|invalid)$", re.I)
STREET_WORDS = (
    "street st avenue ave road rd boulevard blvd lane ln drive dr court ct place pl square way "
    "terrace highway parkway"
)
_ADDRESS_WORDS = frozenset(f"{STREET_WORDS} apt suite unit floor flat box po rue via".split())

KEY_VARIABLE = "GOLDGATE_PSEUDONYM_KEY"
_KEY_FILE = "pseudonym.key"
_SHORTEST_KEY = 16


class Pseudonymizer:
    """Has one method for each kind of value. The same key always gives the same pseudonym."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    def _number(self, text: str) -> int:
        return int.from_bytes(hmac.digest(self._key, text.encode(errors="replace"), "sha256"))

    def _permute(self, text: str, tweak: str = "") -> str:
        """Move each character within its class, by a keyed hash of all the others.

        That can be undone, so two values never meet, and no character stays as it was.
        """
        now = [c.lower() if len(c.lower()) == 1 else c for c in text]
        for at, character in enumerate(now):
            # A number keeps its length: it neither gains a leading zero nor loses one.
            alphabet = digits[1:] if at == 0 and character in digits else _alphabet_of(character)
            if character in alphabet and len(alphabet) > 1:
                others = "".join([tweak, "\0", *now[:at], "\0", *now[at + 1 :]])
                step = 1 + self._number(others) % (len(alphabet) - 1)
                now[at] = alphabet[(alphabet.index(character) + step) % len(alphabet)]
        return "".join(c.upper() if was.isupper() else c for c, was in zip(now, text, strict=True))

    def words(self, text: str, tweak: str = "") -> str:
        """Replace word by word, so that Ada is the same alone, in Ada King and in ada@."""
        return _WORD.sub(lambda found: self._permute(found[0], tweak), text)

    def date(self, written: WrittenDate) -> str:
        """Replace a date of birth, the same way however it is spelt. The year stays."""
        return written.moved(self._number(str(written.day)))

    def name(self, text: str) -> str:
        return self._words_except(text, TITLES)

    def address(self, text: str) -> str:
        return self._words_except(text, _ADDRESS_WORDS)

    def _words_except(self, text: str, kept: frozenset[str]) -> str:
        return _WORD.sub(
            lambda found: found[0] if found[0].lower() in kept else self.words(found[0]), text
        )

    def identifier(self, text: str) -> str:
        prefix = re.match(r"#?(?:[A-Z]{1,5}(?![A-Za-z])|[a-z]{1,4}(?=[-_]?\d))?", text)
        kept = prefix[0] if prefix else ""
        return kept + self.words(text[len(kept) :])

    def email(self, text: str) -> str:
        """Replace an address, keeping its punctuation, so that a malformed one stays so."""
        local, _, domain = text.rpartition("@")
        if not _RESERVED.search(domain):
            name, dot, ending = domain.rpartition(".")
            if dot and len(ending) > 1 and ending.isalpha():
                domain = f"{self.words(name, ending.lower())}.example.com"
            else:
                domain = self.words(domain)
        return f"{self.words(local)}@{domain}"

    def phone(self, text: str) -> str:
        """Replace the last seven digits, which are the same however the number is written."""
        own = _digits_of(text)
        return _refill(text, own[:-7] + self._permute(own[-7:]), digits)

    def card(self, text: str) -> str:
        """Replace a card's number, keeping its network and whether its checksum is right."""
        own = _digits_of(text)
        body = own[:2] + self._permute(own[2:-1])
        new = next(body + last for last in digits if luhn(body + last) == luhn(own))
        return _refill(text, new, digits)

    def iban(self, text: str) -> str:
        own = text.replace(" ", "")
        account = self._permute(own[4:])
        options = (f"{own[:2]}{check:02d}{account}" for check in range(2, 99))
        new = next(option for option in options if mod_97(option) == mod_97(own))
        return _refill(text, new, own)

    def ip(self, text: str) -> str:
        """Move an address into a range that leads nowhere. What is no address stays."""
        try:
            address = ipaddress.ip_address(text)
        except ValueError:
            return text
        if address.is_loopback or address.is_unspecified or text.startswith("255."):
            return text
        ranges = "10.0.0.0/8" if address.is_private else "198.18.0.0/15"
        network = ipaddress.ip_network("2001:db8::/32" if address.version == 6 else ranges)
        return str(network[self._number(str(address)) % network.num_addresses])


def pseudonym_key(store_file: Path | None) -> bytes:
    """Return the key from the environment, else from a file beside the store, made once."""
    if given := read_variable(KEY_VARIABLE).strip():
        return _check_key(os.fsencode(given), KEY_VARIABLE)
    if store_file is None:  # a store in memory leaves nothing behind
        return secrets.token_bytes(32)
    path = store_file.with_name(_KEY_FILE)
    try:
        if not path.exists():
            _make_key_file(path)
        return _check_key(path.read_bytes().strip(), str(path))
    except OSError as error:
        cause = f"the pseudonym key cannot be made or read: {error.strerror}"
        raise BadInput(cause, remedy=f"Set {KEY_VARIABLE} instead.", file=path) from None


@cache
def _alphabet_of(character: str) -> str:
    for alphabet in (digits, _VOWELS, _CONSONANTS):
        if character in alphabet:
            return alphabet
    if not character.isalnum():
        return ""
    # Neighbours in Unicode are of the same script.
    start = ord(character) // 32 * 32
    return "".join(
        other
        for other in map(chr, range(start, start + 32))
        if other.isalnum() and other.isalpha() == character.isalpha()
        if other == other.lower() == other.upper().lower()
    )


def _digits_of(text: str) -> str:
    return re.sub(r"[^0-9]", "", text)


def _refill(text: str, new: str, replaced: str) -> str:
    characters = iter(new)
    return "".join(next(characters) if each in replaced else each for each in text)


def _make_key_file(path: Path) -> None:
    """Write a random key, whole and with mode 600. The first of two writers wins."""
    make_folder(path.parent)
    with tempfile.NamedTemporaryFile(dir=path.parent) as file:
        file.write(secrets.token_hex(32).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())
        with suppress(FileExistsError):
            os.link(file.name, path)


def _check_key(key: bytes, where: str) -> bytes:
    if len(key) < _SHORTEST_KEY:
        raise BadInput(
            f"the key in {where} is under {_SHORTEST_KEY} characters, so it could be guessed",
            remedy="Use a random one, such as from: openssl rand -hex 32",
        )
    return key

"""Finds personal data in text, by its shape and its checksum."""

import re
from collections.abc import Callable, Iterator

# No pattern starts inside a longer token, which keeps ids out and the search linear.
_EMAIL = r"(?<![\w.%+-])[\w.%+-]{1,64}@(?:[^\W_][\w-]{0,62}\.){1,8}[^\W\d_]{2,24}(?![\w-])"
_PHONE = (
    r"(?<![\w.+-])(?:\+[1-9](?:[ .()-]{0,2}\d){7,14}"
    r"|(?:1[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]|\d{3}-\d{3}-|\d{3}\.\d{3}\.|[2-9]\d\d \d{3} )\d{4}"
    r"|0[1-9]\d{1,3} \d{3,4} ?\d{3,4})(?![\w-]|\.\d)"
)
_CARD = (
    r"(?<![\w-])(?<!\d\.)[2-6]\d{3}"
    r"(?:\d{9,15}|([ -])\d{4}\1\d{4}\1\d{4}|([ -])\d{6}\2\d{4,5})(?![\w-]|\.\d)"
)
_IBAN = r"(?<!\w)[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?(?!\w)"
_SSN = r"(?<![\w-])(?!000|666|9)\d{3}([- ])(?!00)\d\d\1(?!0000)\d{4}(?![\w-])"


def _is_email(text: str) -> bool:
    return not text.startswith("git@") and not text.endswith((".png", ".jpg", ".svg", ".service"))


def _is_phone(text: str) -> bool:
    return not re.fullmatch(r"\+\d+\.\d+", text)  # a signed decimal


def luhn(text: str) -> int:
    """0 for a card number whose check digit is right."""
    digits = [int(digit) for digit in reversed(text) if digit.isdecimal()]
    doubled = (sum(divmod(digit * 2, 10)) for digit in digits[1::2])
    return (sum(digits[::2]) + sum(doubled)) % 10


def mod_97(iban: str) -> int:
    """1 for an IBAN whose check digits are right."""
    return int("".join(str(int(character, 36)) for character in iban[4:] + iban[:4])) % 97


def _passes_mod_97(text: str) -> bool:
    groups = text.split()
    # The match may have run on into a word in capitals, such as EUR or BIC.
    for end in range(len(groups), 0, -1):
        iban = "".join(groups[:end])
        if len(iban) >= 15 and mod_97(iban) == 1:
            return True
    return False


KINDS: dict[str, tuple[str, str, Callable[[str], bool]]] = {
    "email": ("an email address", _EMAIL, _is_email),
    "phone": ("a phone number", _PHONE, _is_phone),
    "card": ("a payment card number", _CARD, lambda text: luhn(text) == 0),
    "iban": ("an IBAN", _IBAN, _passes_mod_97),
    "ssn": ("a US social security number (SSN)", _SSN, bool),
}


def find(kind: str, text: str) -> Iterator[str]:
    _, pattern, is_real = KINDS[kind]
    return (found[0] for found in re.finditer(pattern, text) if is_real(found[0]))

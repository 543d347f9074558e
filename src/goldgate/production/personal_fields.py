"""Tells from a key what kind of personal value it holds."""

import re

_PEOPLE = (
    "customer|client|user|owner|contact|recipient|sender|payee|payer|patient|passenger|employee"
    "|member|guest|buyer|holder|cardholder|beneficiary|author|assignee|reporter|person|tenant"
)
_RECORDS = (
    "order|account|acct|invoice|reservation|booking|payment|transaction|subscription|tracking"
    "|policy|passport|licen[cs]e|tax|card|charge|routing"
)
_BY_KEY = {
    "email": r"(?:.*_)?e?_?mail(?:_address)?",
    "phone": r"(?:.*_)?(?:phone|telephone|mobile|tel|fax)(?:_number|_no)?",
    "name": rf"(?:.*_)?(?:{_PEOPLE}|first|last|full|given|family|middle|sur|nick|display|legal"
    r"|account|billing|shipping|company)_?name|name",
    "address": r"(?:(?:billing|shipping|delivery|home|postal|street|customer)_)?address"
    r"(?:_?(?:line_?)?\d)?|street|line_?\d|zip(?:_?code)?|post(?:al)?_?code",
    "person": rf"{_PEOPLE}",
    "identifier": rf"(?:.*_)?(?:{_PEOPLE}|{_RECORDS})(?:_?(?:id|number|no|num|ref))?"
    r"|(?:.*_)?(?:ssn|iban)|to|from",
    "amount": r"(?:.*_)?(?:amount|total|price|cost|balance|quantity|count|cents|fee|year|tax)",
}
_DATE_OR_AMOUNT = re.compile(r"\d{4}-\d\d(?:-\d\d.*)?|\d\d?[./]\d\d?[./]\d{2,4}|-?[\d,]+\.\d+")


def spelling(key: str) -> str:
    """firstName, First-Name and first_name are one key."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", key).lower()


def _is(kind: str, key: str) -> bool:
    return any(re.fullmatch(_BY_KEY[kind], form) for form in (key, key.removesuffix("s")))


def is_amount(key: str) -> bool:
    return _is("amount", key)


def kind_under(key: str, value: str) -> str | None:
    """The name of the `Pseudonymizer` method for a value under this key, if it is personal."""
    if len(key) > 60 or len(value) > 200 or is_amount(key):
        return None
    has_digit = any(map(str.isdecimal, value))
    if _is("email", key):  # one with an @ is found by its shape; a whole message is no address
        return "words" if "@" not in value and re.fullmatch(r"\S+\.\S+|\S+ at \S+", value) else None
    if _is("phone", key):
        return "phone" if has_digit else None
    if _is("name", key):  # a bare `name` may be that of a tool or a service
        return None if key == "name" and re.fullmatch(r"[a-z]+[-_][a-z\d_-]+", value) else "words"
    if _is("address", key):
        return "address"
    if _is("person", key) and not has_digit:
        return "words" if value[:1].isupper() and not value.isupper() else None
    if _is("identifier", key) and has_digit and not _DATE_OR_AMOUNT.fullmatch(value):
        # A number of three digits could not be told from an amount where it recurs.
        short = value.isdecimal() and len(value) < 4
        return None if short or len(value.split()) > 2 else "identifier"
    return None

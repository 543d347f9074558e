"""Rewrites the Markdown, LaTeX and typeset mathematics around numbers as plain text."""

import html
import re
import unicodedata

from goldgate.graders.numerals import with_ascii_digits
from goldgate.graders.typography import fold_loosely

_MARKED_UP = re.compile(r"[\\*_`~^{]|\$[^$]*\$")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_SIGNS = str.maketrans({"\u2014": "-", "\u2015": "-", "\u2044": "/", "\u2215": "/"})
_GROUP = r"\{([^{}]{0,200})\}"
_SYMBOLS = {"times": "\u00d7", "cdot": "\u00b7", "pm": "±", "pi": "π", "sqrt": "√", "div": "÷"}
_SYMBOLS |= {"euro": "€", "pounds": "£", "le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "lt": "<"}
_WRAPPERS = r"boxed|fbox|mbox|text[a-z]{0,6}|math[a-z]{2,4}|bm|boldsymbol|underline|num"
# A dollar sign before digits starts an amount, so it ends no formula.
_FORMULA = re.compile(r"(?<![\\\w$])(\$\$?)((?:\\.|[^$\\]){1,200})\1(?![ (-]*\.?\d)")
_DEEPEST = 4  # wrappers in wrappers


def to_plain_text(text: str) -> str:
    """Return the text with its numbers as someone would type them on a plain keyboard."""
    if "&" in text:
        text = re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), text)
    if not text.isascii():
        text = re.sub(r"\u2212\s(?=[\d$€£])", "-", text)
        text = with_ascii_digits(fold_loosely(text)).translate(_SIGNS)
        text = re.sub(r"(?<=\d)[⁻⁺]?[⁰¹²³⁴-⁹]+", _spell_power, text)
        text = re.sub(r"(?:(\d) ?)?([¼-¾⅐-⅞])", _spell_fraction, text)
    if not _MARKED_UP.search(text):
        return text
    text = re.sub(r"~~[^~\n]{1,200}~~", " ", text)  # what is struck out is not said
    for _ in range(2):  # emphasis in emphasis
        text = re.sub(r"(?<![\d*])(\*{1,3})([^\s*][^*\n]{0,200})\1(?![\d*])", r"\2", text)
        text = re.sub(r"(?<!\w)(_{1,3}|`)([^\s_`][^_`\n]{0,200})\1(?![\d_])", r"\2", text)
    return _strip_latex(text)


def _spell_power(found: re.Match[str]) -> str:
    return "^" + found[0].translate(_SUPERSCRIPTS)


def _spell_fraction(found: re.Match[str]) -> str:
    fraction = unicodedata.normalize("NFKC", found[2]).translate(_SIGNS)
    return f"{found[1]} {fraction}" if found[1] else fraction


def _strip_latex(text: str) -> str:
    text = _FORMULA.sub(_strip_dollars, text)
    text = re.sub(r"\^\{?\\circ\}?", "°", text)
    text = re.sub(r"\\[,;: ]|(?<=\d)~", " ", re.sub(r"\\[()\[\]!]|\\(?:left|right)\b", "", text))
    text = re.sub(r"\\([%$])|\{([,.-])\}", r"\1\2", text)
    text = re.sub(r"\^\{([-+]?\d+)\}", r"^\1", text)
    text = re.sub(r"\\[dt]?frac ?(\d)(\d)", r"\\frac{\1}{\2}", text)
    for _ in range(_DEEPEST):
        text = re.sub(rf"\\(?:{_WRAPPERS}) ?{_GROUP}", r"\1", text)
        text = re.sub(rf"(?:(\d) ?)?\\[dt]?frac{_GROUP}{_GROUP}", _spell_latex_fraction, text)
    text = re.sub(r"\\([a-z]+)", lambda found: _SYMBOLS.get(found[1], found[0]), text)
    return re.sub(r"(?<=[a-z])\^([23])\b", lambda found: "²" if found[1] == "2" else "³", text)


def _strip_dollars(found: re.Match[str]) -> str:
    is_prose = "\\" not in found[2] and re.search("[A-Za-z]{2}", found[2])  # as in "$5 or 6$"
    return found[0] if is_prose else found[2]


def _spell_latex_fraction(found: re.Match[str]) -> str:
    whole, top, bottom = found.groups()
    fraction = f"{top.strip()}/{bottom.strip()}"
    if not re.fullmatch(r"-?\d+/\d+", fraction):
        fraction = f"÷{top}÷{bottom}÷"  # a formula, of which no part is the amount
    return f"{whole} {fraction}" if whole else fraction

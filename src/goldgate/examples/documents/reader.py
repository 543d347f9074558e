"""An invoice reader. It finds the text that a PDF draws, and reads a record from it by rule.

It knows only uncompressed PDFs, such as the made-up ones here. The version at the end has a fault.
"""

import re
from pathlib import Path
from typing import Any

Record = dict[str, Any]

AMOUNT = r"-?[\d.,]+[.,]\d\d"
LABELS = {
    "number": r"(?:Invoice no\.|Invoice #|Rechnung Nr\.) ?(\S+)",
    "date": r"(?:Date|Issued|Datum): (.+)",
    "order": r"(?:Your order|PO): (\S+)",
    "currency": r"\b(EUR|USD|GBP)\b",
    "total": rf"(?m)^(?:Total|Amount due|Gesamt)\b.*? ({AMOUNT})$",
}
LINE = re.compile(rf"(\d+) x (.+?) +({AMOUNT})")


def read(invoice: str) -> Record:
    return read_record(read_pages(invoice))


def read_pages(path: str) -> list[list[str]]:
    """Return the lines of text on each page."""
    pages = re.findall(r"(?s)\bBT\b(.*?)\bET\b", Path(path).read_text(encoding="latin-1"))
    return [re.findall(r"\((.*?)\) *'", page) for page in pages]


def read_record(pages: list[list[str]]) -> Record:
    lines = [line for page in pages for line in page]
    record: Record = {"vendor": lines[0]}
    for field, pattern in LABELS.items():
        found = re.search(pattern, "\n".join(lines))
        record[field] = found[1] if found else None
    record["lines"] = [
        {"quantity": int(row[1]), "item": row[2], "amount": read_amount(row[3])}
        for row in filter(None, map(LINE.fullmatch, lines))
    ]
    if record["total"]:
        record["total"] = read_amount(record["total"])
    else:
        record["total"] = round(sum(line["amount"] for line in record["lines"]), 2)
    return record


def read_amount(text: str) -> float:
    """Return 1,200.50 and 1.200,50 as the same number."""
    return int(re.sub(r"[.,]", "", text)) / 100


def first_page_only(invoice: str) -> Record:
    """Saves time on long files, and so adds up a part of their lines."""
    return read_record(read_pages(invoice)[:1])

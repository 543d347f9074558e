"""Adds a page of text to a PDF."""

import textwrap
from io import BytesIO

from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

_LINE = 14  # points


def add_page(content: bytes, text: str) -> bytes:
    """Return the PDF with a last page that has the text. The same input gives the same bytes.

    The font draws only ASCII rightly, but a reader that extracts text gets every character.
    """
    wrapped = (
        textwrap.wrap(line, 95, break_long_words=False, break_on_hyphens=False) or [""]
        for line in text.split("\n")
    )
    lines = [line for own in wrapped for line in own]
    others = sorted({char for char in text if not char.isascii()})
    if len(others) > 128:
        raise ValueError("the text has too many different characters")
    codes = {chr(code): code for code in range(128)} | {c: n for n, c in enumerate(others, 128)}
    pairs = (
        f"1 beginbfchar\n<{n:02x}> <{c.encode('utf-16-be').hex()}>\nendbfchar"
        for c, n in codes.items()
    )
    table = "begincmap\n1 begincodespacerange\n<00> <ff>\nendcodespacerange\n{}\nendcmap"
    height = max(842, _LINE * len(lines) + 100)
    shown = (f"<{bytes(map(codes.__getitem__, line)).hex()}> Tj T*" for line in lines)

    writer = PdfWriter(clone_from=BytesIO(content))
    page = writer.add_blank_page(595, height)

    def add_stream(data: str) -> object:
        stream = StreamObject()
        stream.set_data(data.encode())
        return writer._add_object(stream)

    def describe(**keys: object) -> DictionaryObject:
        names = {key: NameObject(v) if isinstance(v, str) else v for key, v in keys.items()}
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in names.items()})

    unicode = add_stream(table.format("\n".join(pairs)))
    font = describe(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica", ToUnicode=unicode)
    drawn = add_stream(f"BT /F1 10 Tf {_LINE} TL 50 {height - 50} Td\n{' '.join(shown)}\nET")
    page.update(describe(Resources=describe(Font=describe(F1=font)), Contents=drawn))
    writer.write(written := BytesIO())
    return written.getvalue()

"""Prepares text from a bundle, so that it has only letters that the embedded font can set."""

import functools
import io
import unicodedata
from itertools import groupby

import pymupdf_fonts
from anyascii import anyascii
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

from touchstone.core import sanitize

REGULAR, BOLD = "FiraGO", "FiraGO-Bold"
# Hebrew, Arabic and the Indic scripts. Without reordering and joining, which reportlab lacks, they would be misspelled.
_SHAPED = (range(0x0590, 0x0E00), range(0xFB1D, 0xFE00), range(0xFE70, 0xFF00))


@functools.cache
def load() -> frozenset[int]:
    """Registers the fonts, and gives the characters that they can set."""
    faces = [TTFont(name, io.BytesIO(pymupdf_fonts.myfont(key))) for name, key in ((REGULAR, "figo"), (BOLD, "figbo"))]
    for font in faces:
        pdfmetrics.registerFont(font)
    regular, bold = (frozenset(font.face.charToGlyph) for font in faces)
    return (regular & bold).difference(*_SHAPED)


def one_line(text: str, limit: int) -> str:
    """In any script, and fit for XML. A long text keeps both ends, as long names often differ only at the end."""
    shown = sanitize.printable(sanitize.gist(text, 4 * limit)).replace("\ufffe", "").replace("\uffff", "")
    return sanitize.gist(unicodedata.normalize("NFC", shown), limit)


def settable(text: str, limit: int) -> str:
    """On one line. What the font lacks is spelled in Latin letters, in brackets, and so is never an empty box."""
    known = load()
    pieces = (
        "".join(characters) if is_known else f"[{''.join(map(_spelled, characters))}]"
        for is_known, characters in groupby(one_line(text, limit), lambda character: ord(character) in known)
    )
    return sanitize.gist("".join(pieces), limit)


def width(text: str, size: float) -> float:
    """It is about right, and rather too wide, for the font that a browser finds for another script."""
    known = load()
    return sum(pdfmetrics.stringWidth(each, REGULAR, size) if ord(each) in known else size for each in text)


def _spelled(character: str) -> str:
    is_silent = unicodedata.category(character) in ("Mn", "Mc") or unicodedata.bidirectional(character) in ("AL", "R")
    return anyascii(character) or ("" if is_silent else f"U+{ord(character):04X}")

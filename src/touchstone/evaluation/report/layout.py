"""The page, and what goes on it. All text reaches the page through `text`, which escapes it."""

import io
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any
from xml.sax.saxutils import escape

from reportlab.graphics.shapes import Circle, Drawing, Line, Rect
from reportlab.lib.colors import Color, Whiter
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import (
    BaseDocTemplate,
    CondPageBreak,
    Flowable,
    Frame,
    KeepInFrame,
    LongTable,
    PageBreak,
    PageTemplate,
    Paragraph,
    Table,
)

from touchstone.core.sanitize import counted
from touchstone.evaluation.report import colours, fonts

MOST_ROWS = 1000
_MARGIN = 48
WIDTH, _HEIGHT = A4[0] - 2 * _MARGIN, A4[1] - 2 * _MARGIN
# A table's row cannot be split, so no cell may be taller than a page.
_CELL_CHARACTERS, _PARAGRAPH_CHARACTERS = 160, 900
Cell = str | Flowable | list[Flowable]


def _style(size: float, font: str = fonts.REGULAR, colour: Color = colours.INK, **more: Any) -> ParagraphStyle:
    return ParagraphStyle("", None, fontName=font, fontSize=size, leading=size * 1.35, textColor=colour, **more)


TITLE = _style(20, fonts.BOLD, spaceAfter=2)
LEAD = _style(11.5)
HEADING = _style(11.5, fonts.BOLD, colours.BLUE, spaceBefore=11, spaceAfter=3)
BODY = _style(9.5, spaceAfter=4)
CELL = _style(8.5)
INDENTED = _style(8.5, leftIndent=9)
STRONG = _style(8.5, fonts.BOLD)
NOTE = _style(7.5, colour=colours.MUTED)
SPACED_NOTE = _style(7.5, colour=colours.MUTED, spaceBefore=2, spaceAfter=6)
_COLUMN = _style(7.5, fonts.BOLD, colours.MUTED)


def text(
    content: str, style: ParagraphStyle = BODY, colour: Color | None = None, limit: int = _PARAGRAPH_CHARACTERS
) -> Paragraph:
    if colour:
        style = ParagraphStyle("", style, textColor=colour)
    # A paragraph's markup can load files.
    return Paragraph(escape(fonts.settable(content, limit)), style)


def cell(main: str, note: str = "", style: ParagraphStyle = CELL, colour: Color | None = None) -> list[Flowable]:
    return [text(main, style, colour, _CELL_CHARACTERS), *([text(note, NOTE, limit=400)] if note else [])]


def section(title: str, *sentences: str) -> list[Flowable]:
    """The heading goes to the next page if little fits below it."""
    return [CondPageBreak(120), *short_section(title, *sentences)]


def short_section(title: str, *sentences: str) -> list[Flowable]:
    body = " ".join(filter(None, sentences))
    return [text(title, HEADING), *([text(body)] if body else [])]


def callout(content: Sequence[Flowable], colour: Color) -> Flowable:
    style = [
        ("BACKGROUND", (0, 0), (-1, -1), colours.SHADE),
        ("LINEBEFORE", (0, 0), (0, -1), 3, colour, "butt"),
        ("LEFTPADDING", (0, 0), (-1, -1), 11),
        ("TOPPADDING", (0, 0), (-1, -1), 7),
        ("BOTTOMPADDING", (0, 0), (-1, -1), 8),
    ]
    return Table([[list(content)]], ["100%"], style=style, spaceBefore=8)  # type: ignore[arg-type]


def table(
    columns: Sequence[tuple[str, float]], rows: Iterable[Sequence[Cell]], source: str, most: int = MOST_ROWS
) -> list[Flowable]:
    """Each column has a title and its share of the width. `source` says where the rows past `most` are."""
    found = list(islice(rows, most + 1))
    body = [[cell(each) if isinstance(each, str) else each for each in row] for row in found[:most]]
    style = [
        ("VALIGN", (0, 0), (-1, 0), "BOTTOM"),
        ("VALIGN", (0, 1), (-1, -1), "TOP"),
        ("LINEBELOW", (0, 0), (-1, 0), 0.7, colours.MUTED),
        ("LINEBELOW", (0, 1), (-1, -1), 0.4, colours.RULE),
        ("LEFTPADDING", (0, 0), (-1, -1), 0),
        ("RIGHTPADDING", (0, 0), (-1, -1), 8),
        ("TOPPADDING", (0, 0), (-1, -1), 2.5),
    ]
    head = [[text(title, _COLUMN, limit=_CELL_CHARACTERS) for title, _ in columns]]
    widths = [f"{100 * share / sum(share for _, share in columns)}%" for _, share in columns]
    made = LongTable([*head, *body], widths, style=style, repeatRows=1, spaceAfter=8)  # type: ignore[arg-type]
    cut = f"This table stops after {counted(most, 'row')}. The rest are in {source}."
    return [made, *([text(cut, NOTE)] if len(found) > most else [])]


def patch(left: float, bottom: float, width: float, height: float, colour: Color) -> Rect:
    shape = Rect(left, bottom, width, height)
    shape.setProperties({"fillColor": colour, "strokeColor": None})
    return shape


def bar(
    point: float,
    low: float,
    high: float,
    scale: tuple[float, float] = (0, 1),
    colour: Color = colours.BLUE,
    width: float = 96,
) -> Drawing:
    """A figure and its interval, on a line that stands for `scale`. A mark shows zero, if that is inside."""
    least, most = scale

    def place(value: float) -> float:
        share = (value / 2 - least / 2) / (most / 2 - least / 2) if most / 2 > least / 2 else 0.5
        return 3 + (width - 6) * min(max(share, 0), 1)

    drawing = Drawing(width, 12)
    drawing.add(Line(3, 6, width - 3, 6, strokeColor=colours.RULE, strokeWidth=0.8))
    for end in (3, width - 3):
        drawing.add(Line(end, 3, end, 9, strokeColor=colours.RULE, strokeWidth=0.8))
    band = Whiter(colour, 0.45)
    drawing.add(patch(place(low), 2, max(place(high) - place(low), 0.6), 8, band))
    if least < 0 < most:
        drawing.add(Line(place(0), 0, place(0), 12, strokeColor=colours.MUTED, strokeWidth=0.6))
    drawing.add(Circle(place(point), 6, 2.2, fillColor=colour, strokeColor=None))
    return drawing


def document(title: str, footer: str, first_page: list[Flowable], rest: list[Flowable]) -> bytes:
    def draw_footer(canvas: Canvas, _: BaseDocTemplate) -> None:
        canvas.setFont(fonts.REGULAR, 7.5)
        canvas.setFillColor(colours.MUTED)
        canvas.drawString(_MARGIN, 28, footer)
        canvas.drawRightString(_MARGIN + WIDTH, 28, f"Page {canvas.getPageNumber()}")

    frame = Frame(_MARGIN, _MARGIN, WIDTH, _HEIGHT, 0, 0, 0, 0)
    # As one cell of a fixed width, a full first page shrinks evenly.
    whole = Table([[first_page]], [WIDTH], style=[(f"{side}PADDING", (0, 0), (0, 0), 0) for side in ("LEFT", "RIGHT")])
    file = io.BytesIO()
    BaseDocTemplate(
        file,
        pagesize=A4,
        pageTemplates=[PageTemplate(frames=[frame], onPage=draw_footer)],
        title=fonts.one_line(title, 120),
        author="",
        subject="",
        creator="Touchstone",
        lang="en",
        initialFontName=fonts.REGULAR,
        invariant=True,
    ).build([KeepInFrame(WIDTH, _HEIGHT, [whole], mode="shrink", hAlign="CENTER"), PageBreak(), *rest])
    return file.getvalue()

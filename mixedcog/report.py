"""Titled tables, facts and notes, rendered as text, HTML or LaTeX. Knows no model."""

import html
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pandas as pd

from mixedcog._latex import breakable, pieces_of, points
from mixedcog._latex import escape_latex as escape_latex
from mixedcog.cells import format_number as format_number
from mixedcog.cells import format_pvalue as format_pvalue

_WIDTH = 80
_GAP = "  "
# Row labels keep at least this much room, even if a table must then continue below itself.
_LABEL_ROOM = 14
_LATEX_ROWS_PER_PAGE = 42
# In points: the line of the article class, the gap between columns, and the least room for a
# column that has to wrap.
_LATEX_LINE, _LATEX_GAP, _LATEX_COLUMN = 345, 8, 75
_NUMBER = re.compile(r"([<>]?-?\d+)((?:\.\d+)?(?:e[+-]\d+)?)")

# Rows of cells. The first row is the header, and each row starts with its label.
_Grid = list[list[str]]


@dataclass(frozen=True, eq=False)
class Table:
    """One table of a report.

    Attributes
    ----------
    title : str
        Heading; may be empty.
    frame : DataFrame
        Cells, already formatted as strings. The index holds the row labels, and
        its name, if any, heads them. With no columns, only the title and notes show.
    notes : sequence of str
        Paragraphs shown under the table.
    """

    title: str
    frame: pd.DataFrame
    notes: Sequence[str] = field(default_factory=list)


class Report:
    """A summary that prints as text and shows as HTML in a notebook.

    Every string is plain text, escaped as each format needs.

    Parameters
    ----------
    title : str
        Heading of the whole report.
    facts : sequence of (str, str)
        Labelled values, shown before the tables.
    tables : sequence of Table
        The tables, in order.
    notes : sequence of str
        Paragraphs shown last.
    alerts : sequence of str
        Warnings shown first, where they cannot be missed.

    Attributes
    ----------
    sections : list of Table
        The tables with their titles and notes.
    """

    def __init__(
        self,
        title: str,
        facts: Sequence[tuple[str, str]] = (),
        tables: Sequence[Table] = (),
        notes: Sequence[str] = (),
        alerts: Sequence[str] = (),
    ) -> None:
        self.title = title
        self.facts = list(facts)
        self.sections = list(tables)
        self.notes = list(notes)
        self.alerts = list(alerts)

    @property
    def tables(self) -> list[pd.DataFrame]:
        """The formatted cells of each table."""
        return [table.frame for table in self.sections if len(table.frame.columns)]

    def as_text(self, width: int = _WIDTH) -> str:
        """Aligned plain text. A table wider than ``width`` continues below itself."""
        blocks = [
            [line for alert in self.alerts for line in _wrap(alert, "Warning: ")],
            _text_facts(self.facts),
            *(_text_table(table, width) for table in self.sections),
            [line for note in self.notes for line in _wrap(note, "Note: ")],
        ]
        body = "\n\n".join("\n".join(block) for block in blocks if block)
        return "\n".join([*_wrap(self.title), "=" * _WIDTH, body])

    def as_html(self) -> str:
        """An HTML fragment that takes its text and background colours from the page."""
        return "\n".join(
            [
                '<div class="mixedcog-report tex2jax_ignore mathjax_ignore" '
                'style="max-width:52em">',
                _tag("p", self.title, "font-size:1.15em;font-weight:bold;margin:0.4em 0"),
                *(_tag("p", f"Warning: {alert}", _ALERT_STYLE) for alert in self.alerts),
                *_html_facts(self.facts),
                *(line for table in self.sections for line in _html_table(table)),
                *(_tag("p", f"Note: {note}", _NOTE_STYLE) for note in self.notes),
                "</div>",
            ]
        )

    def as_latex(self) -> str:
        r"""A LaTeX fragment that needs only ``\usepackage{booktabs}``.

        Greek letters and common signs become commands. Names in other scripts are
        left as typed, and need a preamble or an engine that knows the script.
        """
        paragraphs = [
            rf"\textbf{{\large {escape_latex(self.title)}}}",
            *(rf"\textbf{{Warning:}} {escape_latex(alert)}" for alert in self.alerts),
            *_latex_facts(self.facts),
            *(paragraph for table in self.sections for paragraph in _latex_table(table)),
            *(_latex_note(f"Note: {note}") for note in self.notes),
        ]
        body = "\n\n".join(paragraphs)
        return (
            f"\\begin{{flushleft}}\n\\setlength{{\\parskip}}{{1ex}}\n{body}\n\\end{{flushleft}}\n"
        )

    def __str__(self) -> str:
        return self.as_text()

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


# Layout, common to the formats.


def _grid(frame: pd.DataFrame) -> _Grid:
    corner = "" if frame.index.name is None else frame.index.name
    rows = [(corner, *frame.columns), *frame.itertuples(name=None)]
    return [[re.sub(r"\s*\n\s*|\t", " ", str(cell)) for cell in row] for row in rows]


def _display_width(text: str) -> int:
    """Terminal cells taken: none for a combining accent, two for a wide character."""
    return sum(
        2 if unicodedata.east_asian_width(char) in ("W", "F") else 1
        for char in text
        if not unicodedata.combining(char)
    )


def _column_widths(grid: _Grid) -> list[int]:
    return [max(map(_display_width, column)) for column in zip(*grid, strict=True)]


def _holds_words(grid: _Grid) -> list[bool]:
    """For each column, whether it is flush left: the labels, and columns with no digits."""
    columns = list(zip(*grid, strict=True))[1:]
    return [True, *(not re.search(r"\d", "".join(column[1:])) for column in columns)]


def _split_to_width(
    grid: _Grid, all_widths: Sequence[float], gap: float, page: float
) -> Iterator[_Grid]:
    """Runs of columns that fit the page, each with the row labels."""
    label_width, *widths = all_widths
    start, used = 1, label_width
    for position, width in enumerate(widths, start=1):
        if position > start and used + gap + width > page:
            yield [[row[0], *row[start:position]] for row in grid]
            start, used = position, label_width
        used += gap + width
    yield [[row[0], *row[start:]] for row in grid]


# Text.


def _wrap(text: str, prefix: str = "") -> list[str]:
    """Lines of a paragraph that hangs from ``prefix``. Names are never broken."""
    lines = textwrap.wrap(
        " ".join(text.split()),
        _WIDTH,
        initial_indent=prefix,
        subsequent_indent=" " * _display_width(prefix),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return lines or prefix.rstrip().splitlines()


def _pad(text: str, width: int, flush_left: bool) -> str:
    padding = " " * (width - _display_width(text))
    return text + padding if flush_left else padding + text


def _text_facts(facts: Sequence[tuple[str, str]]) -> list[str]:
    width = max((_display_width(label) for label, _ in facts), default=0) + len(_GAP) + 1
    return [line for label, value in facts for line in _wrap(value, _pad(f"{label}:", width, True))]


def _align_decimals(cells: Sequence[str]) -> list[str]:
    """Pad numbers on the right, so that their points line up once they are flush right."""
    numbers = [_NUMBER.fullmatch(cell) for cell in cells]
    longest = max((len(number[2]) for number in numbers if number), default=0)
    return [
        number[1] + number[2].ljust(longest) if number else cell
        for cell, number in zip(cells, numbers, strict=True)
    ]


def _with_labels_above(grid: _Grid, page: int) -> _Grid:
    """A label that would push columns off the page goes on a line of its own, above its cells."""
    header, *rows = grid
    room = max(page - sum(width + len(_GAP) for width in _column_widths(grid)[1:]), _LABEL_ROOM)
    lines = [header]
    for label, *cells in rows:
        if _display_width(label) > room and any(cells):
            lines.append([label, *[""] * len(cells)])
            label = ""
        lines.append([label, *cells])
    return lines


def _text_table(table: Table, page: int) -> list[str]:
    notes = [line for note in table.notes for line in _wrap(note)]
    if table.frame.columns.empty:
        return _wrap(table.title) + notes
    labels, *columns = zip(*_grid(table.frame), strict=True)
    aligned = [[header, *_align_decimals(cells)] for header, *cells in columns]
    lines = _wrap(table.title)
    grid = _with_labels_above([list(row) for row in zip(labels, *aligned, strict=True)], page)
    widths = _column_widths([row for row in grid if any(row[1:])] or grid)
    label_width = widths[0]
    for part in _split_to_width(grid, widths, len(_GAP), page):
        widths, flush_left = [label_width, *_column_widths(part)[1:]], _holds_words(part)
        header, *rows = (
            _GAP.join(map(_pad, row, widths, flush_left, strict=True)).rstrip() for row in part
        )
        rule = "-" * (sum(widths) + len(_GAP) * (len(widths) - 1))
        lines += [rule, header, rule, *rows, rule]
    return lines + notes


# HTML. Styles are inline because notebook viewers strip style sheets, and the few
# colours are translucent so that they suit light and dark themes alike.

_RULE = "1px solid rgba(128,128,128,0.7)"
_TABLE_STYLE = (
    "border-collapse:collapse;table-layout:auto;width:auto;margin:0.3em 0;"
    "color:inherit;font-variant-numeric:tabular-nums"
)
_ALERT_STYLE = (
    "border-left:4px solid #e69f00;background:rgba(230,159,0,0.15);"
    "padding:0.4em 0.7em;margin:0.4em 0"
)
_NOTE_STYLE = "font-size:0.9em;margin:0.3em 0"
_CELL_STYLE = "padding:0.15em 0.7em;font-weight:normal;vertical-align:top;text-align:"


def _tag(name: str, text: str, style: str, attributes: str = "") -> str:
    # MathJax pairs delimiters only within one element, so each gets its own.
    escaped = re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(text))
    return f'<{name}{attributes} style="{style}">{escaped}</{name}>'


def _html_row(row: Sequence[str], flush_left: Sequence[bool], is_header: bool = False) -> str:
    cells = []
    for position, (text, left) in enumerate(zip(row, flush_left, strict=True)):
        style = _CELL_STYLE + ("left" if left else "right;white-space:nowrap")
        if is_header:
            cells.append(_tag("th", text, f"{style};font-weight:bold", ' scope="col"'))
        elif position == 0:
            cells.append(_tag("th", text, style, ' scope="row"'))
        else:
            cells.append(_tag("td", text, style))
    return f'<tr style="background:transparent">{"".join(cells)}</tr>'


def _html_facts(facts: Sequence[tuple[str, str]]) -> list[str]:
    rows = [_html_row(fact, [True, True]) for fact in facts]
    return [f'<table style="{_TABLE_STYLE}">', *rows, "</table>"] if rows else []


def _html_table(table: Table) -> list[str]:
    title = _tag("p", table.title, "font-weight:bold;margin:1em 0 0")
    notes = [_tag("p", note, _NOTE_STYLE) for note in table.notes]
    if table.frame.columns.empty:
        return [title, *notes]
    grid = _grid(table.frame)
    flush_left = _holds_words(grid)
    return [
        title,
        '<div style="overflow-x:auto">',
        f'<table style="{_TABLE_STYLE};border-top:{_RULE};border-bottom:{_RULE}">',
        f'<thead style="border-bottom:{_RULE}">{_html_row(grid[0], flush_left, True)}</thead>',
        "<tbody>",
        *(_html_row(row, flush_left) for row in grid[1:]),
        "</tbody></table></div>",
        *notes,
    ]


# LaTeX.


def _latex_row(row: Sequence[str]) -> str:
    return " & ".join(map(_latex_cell, row)) + r" \\"


def _latex_cell(text: str) -> str:
    # A cell that may wrap is ragged: justifying a few long names would overfill its lines.
    ragged = r"\rightskip=0pt plus 1fil\relax " if points(text) > _LATEX_COLUMN else ""
    return ragged + breakable(text)


def _latex_tabular(columns: str, lines: Sequence[str]) -> str:
    opening = rf"{{\small\setlength{{\tabcolsep}}{{{_LATEX_GAP / 2:g}pt}}%"
    return "\n".join(
        [opening, rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", *lines, r"\end{tabular}}"]
    )


def _latex_note(note: str) -> str:
    return rf"{{\footnotesize {breakable(note)}\par}}"


def _latex_facts(facts: Sequence[tuple[str, str]]) -> list[str]:
    rows = [_latex_row(fact) for fact in facts]
    return [_latex_tabular(r"p{0.3\linewidth}p{0.65\linewidth}", rows)] if rows else []


def _latex_widths(grid: _Grid) -> list[float]:
    """The least room for each column, in which long cells wrap."""
    widths = []
    for column in zip(*grid, strict=True):
        pieces = [piece for word in " ".join(column).split() for piece in pieces_of(word)]
        widths.append(max([min(max(map(points, column)), _LATEX_COLUMN), *map(points, pieces)]))
    return widths


def _latex_table(table: Table) -> list[str]:
    if table.frame.columns.empty:
        return [rf"\textbf{{{escape_latex(table.title)}}}", *map(_latex_note, table.notes)]
    tabulars = []
    grid = _grid(table.frame)
    for part in _split_to_width(grid, _latex_widths(grid), _LATEX_GAP, _LATEX_LINE):
        widths = _latex_widths(part)
        widths[0] = _LATEX_LINE - sum(widths[1:]) - _LATEX_GAP * len(widths[1:])
        columns = "".join(
            f"p{{{int(width)}pt}}" if max(map(points, cells)) > width else "lr"[not left]
            for cells, width, left in zip(
                zip(*part, strict=True), widths, _holds_words(part), strict=True
            )
        )
        header, *rows = map(_latex_row, part)
        # A tabular cannot break across pages.
        height = max(math.ceil(points(row[0]) / max(widths[0], 1)) for row in part)
        size = max(_LATEX_ROWS_PER_PAGE // max(height, 1), 1)
        for first in range(0, max(len(rows), 1), size):
            page = rows[first : first + size]
            lines = [r"\toprule", header, r"\midrule", *page, r"\bottomrule"]
            tabulars.append(_latex_tabular(columns, lines))
    if table.title:
        tabulars[0] = f"\\textbf{{{escape_latex(table.title)}}}\\\\*[0.5ex]\n{tabulars[0]}"
    return [*tabulars, *map(_latex_note, table.notes)]

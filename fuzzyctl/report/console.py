"""A report's summary as text for a terminal."""

from collections.abc import Iterator

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fuzzyctl.report.page import Page, ReportTable

_GAP = 2  # between columns


def _widths(table: ReportTable, room: int) -> list[int]:
    """Of each column. Headings wrap; names and formulas do so only where they would crowd out the figures."""
    widths = [
        max(map(cell_len, (*heading.split(), *(row[i] for row in table.rows))), default=1)
        for i, heading in enumerate(table.header)
    ]
    others = [min(width, room // 2) for width in widths[1:]]
    spare = room - sum(others) - _GAP * len(others)
    return [min(widths[0], max(spare, room // 3)), *others]


def _column_groups(widths: list[int], room: int) -> Iterator[list[int]]:
    """As many columns as fit side by side. Each group starts with the first, which names the rows."""
    group = [0]
    for column in range(1, len(widths)):
        if len(group) > 1 and sum(widths[i] + _GAP for i in group) + widths[column] > room:
            yield group
            group = [0]
        group.append(column)
    yield group


def _print_text(console: Console, text: str, bullet: str = "", style: str = "") -> None:
    for i, line in enumerate(Text(text, style).wrap(console, console.width - len(bullet), overflow="fold")):
        line.rstrip()
        console.print(Text(" " * len(bullet) if i else bullet) + line, soft_wrap=True)


def _print_table(console: Console, table: ReportTable) -> None:
    _print_text(console, table.caption)
    widths = _widths(table, console.width)
    for group in _column_groups(widths, console.width):
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, _GAP - 1))
        for i in group:
            is_figure = i and i not in table.worded
            grid.add_column(table.header[i], justify="right" if is_figure else "left", width=widths[i], overflow="fold")
        for row in table.rows:
            grid.add_row(*(row[i] for i in group), style="bold" if row[0] in table.strong else None)
        console.print(grid)
        console.print()
    if table.note:
        _print_text(console, table.note)
        console.print()


def print_summary(console: Console, page: Page) -> None:
    """What the page opens with: its verdict, and then its main tables. No line is wider than the console."""
    if page.first_screen:
        headline, *others = page.first_screen.reasons
        headline = f"{page.outcome}. {headline}"
        tables = [page.first_screen.table]
    else:
        headline, *others = page.verdict
        tables = list(page.summary)
    _print_text(console, headline, style="bold")
    for sentence in others:
        _print_text(console, sentence, bullet="- ")
    console.print()
    for table in tables:
        _print_table(console, table)

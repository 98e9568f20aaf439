"""A report as data, and its rendering as one self-contained HTML page."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeAlias

from fuzzyctl import __version__

_PREFIXES = ((3600.0, "h"), (1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
_own_time = ContextVar("own_time", default="")


def with_unit(name: str, unit: str) -> str:
    """The label of an axis or a column."""
    return f"{name} ({unit})" if unit else name


@contextmanager
def timed_in(unit: str) -> Iterator[None]:
    """While a page is made for a model whose time is not in seconds, such as "min". With "", nothing changes."""
    token = _own_time.set("" if unit == "s" else unit)
    try:
        yield
    finally:
        _own_time.reset(token)


def frequency_unit() -> str:
    """That of one cycle in a unit of time."""
    return f"cycles per {_own_time.get()}" if _own_time.get() else "Hz"


def time_unit(seconds: float) -> tuple[float, str]:
    """The size and name of the unit in which a span of time reads best."""
    if own := _own_time.get():
        return 1.0, own
    return next(((size, name) for size, name in _PREFIXES if seconds >= 2 * size), _PREFIXES[-1])


@dataclass(frozen=True)
class ReportTable:
    """A table. The first column names the row, and rows whose name is in `strong` stand out."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    strong: Sequence[str] = ()
    folded: bool = False  #: shown only when its caption is clicked
    worded: Sequence[int] = ()  #: further columns that hold words, which are set from the left
    note: str = ""  #: what the table cannot be read without; it stands below


@dataclass(frozen=True)
class Picture:
    """A figure as a data URI."""

    caption: str
    uri: str


@dataclass(frozen=True)
class Listing:
    """Numbered lines in a fixed-width font, such as rules."""

    caption: str
    lines: Sequence[str]
    folded: bool = False


@dataclass(frozen=True)
class Points:
    """Sentences in a list."""

    sentences: Sequence[str]


Content: TypeAlias = str | ReportTable | Listing | Points | Sequence[Picture]


@dataclass(frozen=True)
class FirstScreen:
    """What a report that passes or fails opens with: the reasons, and a picture beside a table."""

    reasons: Sequence[str]
    picture: Picture
    table: ReportTable


@dataclass(frozen=True)
class ReportSection:
    """A heading over blocks. Text is a paragraph."""

    title: str
    blocks: Sequence[Content]


@dataclass(frozen=True)
class Page:
    """A report. The verdict's first sentence is its headline; `passed` is False if the result must not be used."""

    title: str
    verdict: Sequence[str]
    sections: Sequence[ReportSection]
    summary: Sequence[ReportTable] = field(default=())  #: what the command line prints, if there is no first screen
    passed: bool = True
    first_screen: FirstScreen | None = None  #: in place of the whole verdict, whose rest the sections then hold

    @property
    def outcome(self) -> str:
        """In one word."""
        return "Pass" if self.passed else "Fail"

    def html(self) -> str:
        """The page, with every text escaped and every picture inside it."""
        from jinja2 import Environment, PackageLoader, StrictUndefined

        environment = Environment(
            loader=PackageLoader("fuzzyctl.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
        )
        environment.filters["kind"] = lambda block: type(block).__name__
        return environment.get_template("page.html").render(page=self, version=__version__)

"""What a file says, with the line of each statement, before any of it is given a meaning."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import Field

from fuzzyctl._notices import warn
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.files import naming
from fuzzyctl.formats.validation import Table, validated

FAR = 1e30  # stands for an infinite corner
NOTE = "fuzzyctl: "  # starts a comment that holds `Notes`
_NOTE = re.compile(rf"^[ \t]*(?://|#) {NOTE}(\{{.*)$", re.MULTILINE)
_QUOTED = 60  # characters of a file in a message
_REMARKS = 10  # in a warning


def at(line: int) -> AbstractContextManager[None]:
    """Within the block, an error gets this line."""
    return naming(f"line {line}")


def quoted(text: str) -> str:
    """The start of a piece of a file, for a message."""
    return repr(" ".join(text[: 4 * _QUOTED].split())[:_QUOTED])


def plain_lines(text: str) -> str:
    """The text with one kind of line break, and without the marks that editors leave."""
    return re.sub(r"\r{0,2}\n|\r", "\n", text).translate(dict.fromkeys(map(ord, "\x00\x1a\ufeff\u00a0"), " "))


class TreeNotes(Table):
    """The settings of a `FuzzyTree`."""

    name: str = ""
    input_names: tuple[str, ...] = ()
    output_names: tuple[str, ...] = ()


class Notes(Table):
    """What the languages cannot say. Other programs see a comment. `names` and `terms` go from written to real."""

    name: str | None = None
    outside: Literal["clamp"] | None = None
    no_rule: Literal["midpoint", "error"] | None = None
    resolution: int | None = None
    mean_of_all_maxima: list[str] = Field(default_factory=list)  # outputs
    names: dict[str, str] = Field(default_factory=dict)
    terms: dict[str, dict[str, str]] = Field(default_factory=dict)
    tree: TreeNotes | None = None  # above the first of some chained blocks


def notes_in(text: str, first_line: int = 1) -> Notes:
    """The notes of a file that fuzzyctl wrote, or of a piece of it; of any other, none."""
    if not (found := _NOTE.search(text)):
        return Notes()
    with at(text.count("\n", 0, found.start()) + first_line):
        try:
            return validated(Notes, json.loads(found[1]))
        except (ValueError, RecursionError) as error:
            raise FuzzyctlError(f"fuzzyctl's comment is damaged; restore or delete it. ({error})") from None


class Statement(NamedTuple):
    """A setting, term or rule. `label` is the key, or the term's name, as written."""

    line: int
    label: str
    text: str


@dataclass
class Section:
    """A variable or a block of rules. Its settings go by FLL's keys in FCL too, and in a .fis by its own."""

    line: int
    name: str
    settings: dict[str, Statement] = field(default_factory=dict)
    terms: list[Statement] = field(default_factory=list)
    rules: list[Statement] = field(default_factory=list)

    def set(self, key: str, statement: Statement) -> None:
        """Record a setting, which may be repeated but not contradicted."""
        earlier = self.settings.setdefault(key, statement)
        if earlier.text.lower().split() != statement.text.lower().split():
            raise FuzzyctlError(f"{statement.label} was given another value on line {earlier.line}; keep one.")

    def word(self, key: str, default: str = "") -> str:
        """A setting in lower case."""
        return self.settings[key].text.lower() if key in self.settings else default

    def at(self, key: str) -> AbstractContextManager[None]:
        """Within the block, an error gets the line of a setting, or else of the section."""
        return at(self.line_of(key))

    def line_of(self, key: str) -> int:
        """The line of a setting, or else of the section."""
        return self.settings[key].line if key in self.settings else self.line

    def flag(self, key: str, default: bool = False) -> bool:
        """A setting that is true or false."""
        if (word := self.word(key, str(default).lower())) not in ("true", "false"):
            raise FuzzyctlError(f"line {self.line_of(key)}: {key} must be true or false, not {quoted(word)}.")
        return word == "true"


@dataclass
class Draft:
    """One system. Its `dialect` says whose meaning it has: jFuzzyLogic's ("iec"), MATLAB's ("fis") or fuzzylite's."""

    line: int
    name: str
    dialect: Literal["fll", "fcl", "iec", "fis"]
    notes: Notes
    inputs: list[Section] = field(default_factory=list)
    outputs: list[Section] = field(default_factory=list)
    blocks: list[Section] = field(default_factory=list)
    remarks: list[tuple[int, str]] = field(default_factory=list)  # by line: what was read in spite of it

    def warn(self, category: type[Warning], opening: str = "") -> None:
        """Of the remarks, if there are any."""
        sentences = [f"line {line}: {remark}." for line, remark in sorted(self.remarks)[:_REMARKS]]
        if len(self.remarks) > _REMARKS:
            sentences.append(f"There are {len(self.remarks) - _REMARKS} more.")
        if sentences:
            warn(opening + " ".join(sentences), category)


class Spellings:
    """Finds a name as it was declared, or else the only one that differs just in letter case or punctuation."""

    def __init__(self, names: Collection[str]) -> None:
        self._exact = dict.fromkeys(names)
        self._loose: dict[str, list[str]] = {}
        for name in self._exact:
            self._loose.setdefault(self._key(name), []).append(name)

    @staticmethod
    def _key(name: str) -> str:
        return re.sub(r"[^\w.+-]", "", name).casefold()

    def __iter__(self) -> Iterator[str]:
        return iter(self._exact)

    def find(self, written: str) -> str | None:
        """The declared name, if there is one."""
        if written in self._exact:
            return written
        near = self._loose.get(self._key(written), [])
        return near[0] if len(near) == 1 else None

"""Names, comments and numbers as C takes them, and the templates."""

import math
import re
import textwrap
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl import __version__
from fuzzyctl.errors import FuzzyctlError

if TYPE_CHECKING:
    from jinja2 import Environment

_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_LINE = 108


def identifier(stem: str) -> str:
    """A prefix for C names, from a file's name. Every use adds a suffix, so a keyword does no harm."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
    return name if re.match("[A-Za-z]", name) else f"fuzzy_{name}".rstrip("_")


def fresh(stem: str, taken: Iterable[str]) -> str:
    """A name that differs from those taken by more than letter case, with a number if need be."""
    known = {name.lower() for name in taken}
    names = (f"{stem}{copy if copy > 1 else ''}" for copy in range(1, len(known) + 2))
    return next(name for name in names if name.lower() not in known)


def comment(text: object) -> str:
    """Text that cannot end its comment, start another, form a trigraph or join lines."""
    plain = "".join(c if c.isprintable() else " " for c in str(text))
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain)


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

    return Environment(
        loader=PackageLoader("fuzzyctl.codegen"),
        autoescape=select_autoescape(["xml", "html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, /, **values: object) -> str:
    """XML and HTML are escaped by themselves; C gets users' text through `comment`."""
    return _templates().get_template(template).render(values, comment=comment, version=__version__)


def helpers_for(code: str, helpers: str) -> str:
    """Only those of some functions that the code uses, since an unused one is a warning. Blank lines part them."""
    used: list[str] = []
    for helper in reversed(helpers.strip().split("\n\n")):
        name = re.findall(r"static \w+ (\w+)\(", helper)[0]
        if re.search(rf"\b{name}\(", re.sub(r"/\*.*?\*/", "", code + "".join(used), flags=re.DOTALL)):
            used.insert(0, helper + "\n\n")
    return "".join(used)


class Numbers(NamedTuple):
    """Writes numbers in one precision."""

    precision: str

    def number(self, value: float) -> str:
        if self.precision == "fixed":
            return str(int(value))
        if math.isinf(value):
            return "(real)INFINITY" if value > 0 else "-(real)INFINITY"
        if self.precision == "double":
            return repr(float(value))
        if abs(value) > _LARGEST_FLOAT:
            raise FuzzyctlError(f"{value:g} does not fit in a float; export in double.")
        return f"{float(str(np.float32(value)))!r}f"

    def numbers(self, values: ArrayLike) -> str:
        words = [str(v) if isinstance(v, int) else self.number(v) for v in np.ravel(values).tolist()]
        return "\n        ".join(textwrap.wrap(", ".join(words), _LINE))

    @property
    def for_templates(self) -> dict[str, object]:
        return {"precision": self.precision, "number": self.number, "numbers": self.numbers}

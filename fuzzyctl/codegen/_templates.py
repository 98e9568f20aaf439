"""The templates that hold what surrounds the printed statements in each language."""

from collections.abc import Callable
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from fuzzyctl import __version__


def printable(text: object) -> str:
    """A user's text, as one line."""
    return "".join(c if c.isprintable() else " " for c in str(text))


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("fuzzyctl.codegen"),
        autoescape=select_autoescape(["xml", "html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def filled(template: str, comment: Callable[[object], str], /, **values: object) -> str:
    """A template with its values. `comment` makes a user's text inert within a comment of its language."""
    return _environment().get_template(template).render(values, comment=comment, version=__version__)

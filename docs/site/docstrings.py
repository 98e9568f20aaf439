"""Lets mkdocstrings read the project's docstrings, which leave types to the signature."""

import re
import textwrap

import griffe

_LISTS = re.compile(r"^((?:Parameters|Attributes)\n-+\n)(.*?)(?=\n\n|\Z)", flags=re.M | re.S)
_BARE_RETURN = re.compile(r"^(Returns\n-+\n)(.*?)(?=\n\n|\Z)", flags=re.M | re.S)
_INDICES = re.compile(r"(?<= )\[\w+\]\[\w+\]")  # Markdown would take [output][input] for a link.


def _entries(section: re.Match[str]) -> str:
    """In numpydoc the meaning stands below the name. A no-break space keeps several names in one entry."""

    def entry(names: re.Match[str]) -> str:
        return names[1].replace(" ", "\N{NO-BREAK SPACE}") + "\n    "

    return section[1] + re.sub(r"^(\w+(?:, \w+)*) : ", entry, section[2], flags=re.M)


def _returns(section: re.Match[str]) -> str:
    """Text with no type above it would be taken for one."""
    has_type = "\n    " in section[2]
    return section[0] if has_type else f"{section[1]}:\n{textwrap.indent(section[2], '    ')}"


class ShortNumpydoc(griffe.Extension):
    """Rewrites lines of `name : meaning` as numpydoc."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            text = _INDICES.sub(r"`\g<0>`", obj.docstring.value)
            obj.docstring.value = _BARE_RETURN.sub(_returns, _LISTS.sub(_entries, text))

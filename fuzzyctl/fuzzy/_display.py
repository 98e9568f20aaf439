"""A fuzzy system as `print` and a notebook show it."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.fuzzy.interval.sets import Type2Set
from fuzzyctl.fuzzy.rules import quote
from fuzzyctl.fuzzy.sets import FuzzySet
from fuzzyctl.fuzzy.variables import Variable

if TYPE_CHECKING:
    from fuzzyctl.fuzzy.system import FuzzySystem

_SHOWN = 100  # rules, and sets of a variable
_WIDTH = 240  # pixels
_HEIGHT = 40
_MARGIN = 2
_SAMPLES = 121


def _drawn_set(name: str, term: FuzzySet, low: float, high: float, colour: str) -> str:
    """A line, with a dot on each singleton. The footprint of a type-2 set is shaded."""

    def pixels(x: Array, degrees: Array) -> Iterator[tuple[str, str]]:
        across = _MARGIN + _WIDTH * (x - low) / (high - low)
        down = _MARGIN + _HEIGHT * (1 - degrees)
        return ((f"{a:.1f}", f"{d:.1f}") for a, d in zip(across, down, strict=True))

    points = " ".join(f"{x},{y}" for x, y in pixels(*term.outline(low, high, _SAMPLES)))
    line = f'<polyline fill="none" stroke="{colour}" points="{points}"><title>{escape(name)}</title></polyline>'
    places = term.singletons(low, high)
    dots = (f'<circle cx="{x}" cy="{y}" r="{_MARGIN}" fill="{colour}"/>' for x, y in pixels(places, term(places)))
    if isinstance(term, Type2Set):
        x, lower, upper = term.band(low, high, _SAMPLES)
        corners = " ".join(f"{a},{d}" for a, d in pixels(np.append(x, x[::-1]), np.append(upper, lower[::-1])))
        line += f'<polygon fill="{colour}" fill-opacity="0.25" points="{corners}"/>'
    return line + "".join(dots)


def _drawing(variable: Variable) -> str:
    sets = [
        _drawn_set(name, term, *variable.range, f"hsl({(205 + 137 * i) % 360},60%,45%)")
        for i, (name, term) in enumerate(islice(variable.terms.items(), _SHOWN))
        if isinstance(term, FuzzySet)
    ]
    return f'<svg width="{_WIDTH + 2 * _MARGIN}" height="{_HEIGHT + 2 * _MARGIN}">{"".join(sets)}</svg>' if sets else ""


def as_html(system: FuzzySystem) -> str:
    """The variables with their sets drawn, and the rules."""
    rows = "".join(
        f"<tr><th>{escape(v.name)}</th><td>{v.range[0]:g} to {v.range[1]:g}</td><td>{_drawing(v)}</td></tr>"
        for v in (*system.inputs, *system.outputs)
    )
    rules = "".join(f"<li><code>{escape(sentence)}</code></li>" for sentence in system.sentences()[:_SHOWN])
    more = f"<p>and {system.n_rules - _SHOWN} more</p>" if system.n_rules > _SHOWN else ""
    return f"<div><b>{escape(repr(system)[1:-1])}</b><table>{rows}</table><ol>{rules}</ol>{more}</div>"


def as_text(system: FuzzySystem) -> str:
    """Its variables with their sets, and then its rules."""
    lines = [repr(system)[1:-1]]
    for role, group in (("input", system.inputs), ("output", system.outputs)):
        for variable in group:
            head = [f"{role} {quote(variable.name)} on [{variable.range[0]:g}, {variable.range[1]:g}]"]
            head += [f"{key} {value}" for key, value in system.per_output.get(variable.name, {}).items()]
            if variable.name in system.defaults:
                head.append(f"default {system.defaults[variable.name]:g}")
            lines.append(", ".join(head))
            lines += [
                f"    {quote(name)}: {term.written()}"
                for name, term in variable.terms.items()
                if isinstance(term, FuzzySet)
            ]
    return "\n".join([*lines, *(f"{i}. {sentence}" for i, sentence in enumerate(system.sentences(), 1))])

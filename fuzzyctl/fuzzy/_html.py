"""A fuzzy system in a notebook."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl.fuzzy._sets import FuzzySet
from fuzzyctl.fuzzy._variable import Variable

if TYPE_CHECKING:
    from fuzzyctl.fuzzy._system import FuzzySystem

_SHOWN = 100  # rules, and sets of a variable


def _drawing(variable: Variable) -> str:
    x, lines = np.linspace(*variable.range, 121), []
    for i, (name, term) in enumerate(list(variable.terms.items())[:_SHOWN]):
        if isinstance(term, FuzzySet):
            points = " ".join(f"{2 * k},{42 - 40 * degree:.1f}" for k, degree in enumerate(term(x)))
            style = f'fill="none" stroke="hsl({(205 + 137 * i) % 360},60%,45%)"'
            lines.append(f'<polyline {style} points="{points}"><title>{escape(name)}</title></polyline>')
    return f'<svg width="240" height="44">{"".join(lines)}</svg>' if lines else ""


def as_html(system: FuzzySystem) -> str:
    """The variables with their sets drawn, and the rules."""
    rows = "".join(
        f"<tr><th>{escape(v.name)}</th><td>{v.range[0]:g} to {v.range[1]:g}</td><td>{_drawing(v)}</td></tr>"
        for v in (*system.inputs, *system.outputs)
    )
    rules = "".join(f"<li><code>{escape(sentence)}</code></li>" for sentence in system.sentences()[:_SHOWN])
    more = f"<p>and {system.n_rules - _SHOWN} more</p>" * (system.n_rules > _SHOWN)
    return f"<div><b>{escape(repr(system)[1:-1])}</b><table>{rows}</table><ol>{rules}</ol>{more}</div>"

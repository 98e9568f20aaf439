"""Tsukamoto systems: a rule concludes the value at which a monotonic set has the rule's strength."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import _layout as layout
from fuzzyctl.fuzzy._conclusions import Conclusions, OutputSet
from fuzzyctl.fuzzy._membership import inverse_at
from fuzzyctl.fuzzy.sets import FuzzySet
from fuzzyctl.fuzzy.system import FuzzySystem
from fuzzyctl.fuzzy.variables import Named

MONOTONIC = ("linsmf", "linzmf", "smf", "zmf", "sigmf", "concavemf", "arcmf")


def check_invertible(term: FuzzySet) -> None:
    """Refuse a set that does not have one place for each degree."""
    if term.shape not in MONOTONIC or (term.shape == "sigmf" and term.params[0] == 0):
        raise FuzzyctlError(
            f"a Tsukamoto output needs sets that only rise or only fall ({', '.join(MONOTONIC)}), "
            f"not {term.written()[:80]}."
        )


@dataclass(frozen=True, repr=False, kw_only=True)
class Tsukamoto(FuzzySystem):
    """A system whose rules conclude monotonic sets. See `FuzzySystem` for the common parameters.

    Each rule gives the value at which its set's degree is the rule's strength. The output is the average ("wtaver")
    or sum ("wtsum") of those values, weighted by strength. A sigmoid never reaches 1, so there a strength of 1 counts
    as 1 - 2^-53.

    Examples
    --------
    >>> from fuzzyctl.fuzzy import Variable, linsmf, linzmf
    >>> x = Variable.triangles("x", (0, 1), ["low", "high"])
    >>> z = Variable("z", (0, 10), {"small": linzmf(0, 6), "large": linsmf(4, 10)})
    >>> Tsukamoto([x], [z], ["if x is low then z is small", "if x is high then z is large"])(x=0.25)
    2.5
    """

    defuzzifier: str = "wtaver"

    _path = layout.TSUKAMOTO
    _output_terms = FuzzySet
    choices = FuzzySystem.choices | {"defuzzifier": ("wtaver", "wtsum")}

    def __post_init__(self) -> None:
        super().__post_init__()
        for output in self.outputs:
            for term in output.sets.values():
                check_invertible(term)
        for rule in self.rules:
            if not all(clause.is_plain for clause in rule.conclusions):
                raise FuzzyctlError(f"in '{rule}', a Tsukamoto conclusion cannot be negated or raised to a power.")

    @cached_property
    def _conclusions(self) -> list[Conclusions]:
        return []

    @cached_property
    def _packed(self) -> Array:
        return self._general

    def output_set(self, x: Named, output: str | None = None) -> OutputSet:
        variable, point = self._output_at(x, output)
        fired = [
            (inverse_at(np.array(variable.sets[clause.term].record()), 0, strength), strength)
            for rule, strength in zip(self.rules, self.firing_strengths(point).tolist(), strict=True)
            for clause in rule.conclusions
            if strength > 0 and clause.variable == variable.name
        ]
        return OutputSet(*np.reshape(sorted(fired), (-1, 2)).T)

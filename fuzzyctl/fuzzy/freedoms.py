"""A system as a function of one vector, which is 0 at the system itself. Every way of tuning a system searches this."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import ConclusionWarning, CoverageWarning, FuzzyctlError, unknown
from fuzzyctl.fuzzy._part_freedoms import Named, PartFreedoms
from fuzzyctl.fuzzy.inference import infer, infer_closed_form
from fuzzyctl.fuzzy.system import FuzzySystem, Mamdani
from fuzzyctl.fuzzy.tree import FuzzyTree


def parts_of(system: FuzzySystem) -> Sequence[FuzzySystem]:
    """Those of a chain, or else the system itself."""
    return system.parts if isinstance(system, FuzzyTree) else [system]


def with_parts(system: FuzzySystem, parts: Sequence[FuzzySystem]) -> FuzzySystem:
    """The inverse of `parts_of`."""
    return system.replace(parts=parts) if isinstance(system, FuzzyTree) else parts[0]


def names_in(system: FuzzySystem) -> dict[str, Named]:
    """All that `free` may hold. Rules are counted from 1, as they are printed."""
    variables = [variable for part in parts_of(system) for variable in (*part.inputs, *part.outputs)]
    terms = [(variable.name, name) for variable in variables for name in variable.terms]
    rules = range(system.n_rules)
    general = {
        "sets": Named([(variable.name, name) for variable in variables for name in variable.sets]),
        "rules": Named([(variable.name, name) for variable in variables for name in variable.consequents], rules),
        "weights": Named(weights=rules),
    }
    names = general | {v.name: Named([term for term in terms if term[0] == v.name]) for v in variables}
    for r in rules:
        names[f"rule {r + 1}"] = Named(conclusions=[r])
        names[f"weight {r + 1}"] = Named(weights=[r])
    return names | {".".join(term): Named([term]) for term in terms} | general


def checked_names(free: str | Iterable[str], valid: Iterable[str]) -> list[str]:
    """`free` as a list of valid names."""
    known = list(valid)
    if not isinstance(free, Iterable) or not (names := [free] if isinstance(free, str) else list(free)):
        raise FuzzyctlError(f'free must name what to tune, such as ["sets", "rules"]; not {free!r}.')
    for name in names:
        if name not in known:
            raise unknown("name in free,", name, known)
    return names


@contextmanager
def quietly() -> Iterator[None]:
    """Build copies of a system without the warnings that it has given itself."""
    with warnings.catch_warnings():
        for category in (CoverageWarning, ConclusionWarning):
            warnings.simplefilter("ignore", category)
        yield


def opens_gap(before: FuzzySystem, after: FuzzySystem) -> bool:
    """Whether an output for which some rule always fired now has a point at which none does."""
    return not {gap.output for gap in after.gaps} <= {gap.output for gap in before.gaps}


def _within(named: Named, rules: range) -> Named:
    """For the part that has these rules."""
    conclusions, weights = ([r - rules.start for r in own if r in rules] for own in (named.conclusions, named.weights))
    return Named(named.terms, conclusions, weights)


class Freedoms:
    """What some names in `free` leave free in a system.

    Attributes
    ----------
    low, high : the bounds of each entry. A change of 1 is large for each.
    is_choice : whether it is rounded, and then says by how many terms a rule's conclusion moves along its output
    is_weight : whether it changes a rule's weight
    partners : for each rule, the index of its mirror image, or else its own
    """

    def __init__(self, system: FuzzySystem, free: str | Iterable[str], symmetric: bool = True) -> None:
        names = names_in(system)
        named = [names[name] for name in checked_names(free, names)]
        self.start = system
        self.partners: list[int] = []
        self._parts: list[PartFreedoms] = []
        for part in parts_of(system):
            rules = range(len(self.partners), len(self.partners) + part.n_rules)
            self._parts.append(PartFreedoms(part, [_within(own, rules) for own in named], symmetric))
            self.partners += [rules[r] for r in self._parts[-1].partners]
        self._slices = [slice(*ends) for ends in pairwise(accumulate((own.size for own in self._parts), initial=0))]
        self.size = self._slices[-1].stop
        self.low = np.concatenate([own.low for own in self._parts])
        self.high = np.concatenate([own.high for own in self._parts])
        self.is_choice = np.concatenate([own.is_choice for own in self._parts])
        self.is_weight = np.concatenate([own.is_weight for own in self._parts])

    def _split(self, vector: Array) -> list[tuple[PartFreedoms, Array]]:
        return [(part, vector[place]) for part, place in zip(self._parts, self._slices, strict=True)]

    def feasible(self, vector: Array) -> Array:
        """A vector nearby that keeps every bound and order. Any other stands for this."""
        return np.concatenate([part.feasible(own) for part, own in self._split(vector)])

    def packed(self, vector: Array) -> Array:
        """A candidate, for the kernel of the `host`."""
        parts = [part.repacker.packed(part.numbers(own)) for part, own in self._split(vector)]
        return self.start.packed_around(parts) if isinstance(self.start, FuzzyTree) else parts[0]

    def outputs(self, vector: Array, rows: Array) -> Array:
        """Those of a candidate, as (rows, outputs). Where no rule fires they are what a controller would take."""
        if not isinstance(self.start, FuzzyTree):
            return self._parts[0].outputs(vector, rows)

        def of_part(place: int, columns: list[Array]) -> Array:
            return self._parts[place].outputs(vector[self._slices[place]], np.column_stack(columns)).T

        values = self.start.propagate(rows.T, of_part)
        return np.column_stack([values[name] for name in self.start.output_names])

    def candidate(self, vector: Array) -> FuzzySystem:
        """A system around the packed candidate, for the user's own code."""
        return with_parts(self.start, [part.repacker.unchecked(part.numbers(own)) for part, own in self._split(vector)])

    def host(self) -> FuzzySystem:
        """The start, with a kernel and working memory that suit any candidate."""
        host = self.candidate(np.zeros(self.size))
        if not host.is_type2 or isinstance(host, FuzzyTree):
            vars(host)["inference"] = infer if isinstance(host, Mamdani | FuzzyTree) else infer_closed_form
        return host

    def system(self, vector: Array) -> FuzzySystem:
        """A result: a checked system, whose changes are rounded to about five digits."""
        with quietly():
            parts = [
                part.start.replace(**part.numbering.fields(part.numbers(own, readable=True)))
                for part, own in self._split(vector)
            ]
            return with_parts(self.start, parts)

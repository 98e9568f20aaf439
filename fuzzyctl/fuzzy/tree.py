"""Chained systems, as MATLAB's `fistree`: the output of one is an input of another."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, choice, finite_array
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import _layout as layout
from fuzzyctl.fuzzy._conclusions import OutputSet
from fuzzyctl.fuzzy._coverage import Gap
from fuzzyctl.fuzzy.inference import Inference, infer, infer_closed_form
from fuzzyctl.fuzzy.packing import header
from fuzzyctl.fuzzy.rules import Rule
from fuzzyctl.fuzzy.sets import Consequent, FuzzySet
from fuzzyctl.fuzzy.system import FuzzySystem
from fuzzyctl.fuzzy.variables import Named, Terms, Variable

T = TypeVar("T")
MAX_PARTS = 100


def stages(needs: Mapping[str, Iterable[str]]) -> list[list[str]]:
    """Outputs in groups, each of which needs only earlier groups. `needs` has the variables that each output reads."""
    sorter = TopologicalSorter({name: [own for own in read if own in needs] for name, read in needs.items()})
    try:
        sorter.prepare()
    except CycleError as error:
        raise FuzzyctlError(
            f"the chain runs in a circle: {' -> '.join(map(repr, error.args[1]))}. "
            "A system has no memory, so feed one of these back from outside, as an input of another name."
        ) from None
    found = []
    while ready := set(sorter.get_ready()):
        found.append([name for name in needs if name in ready])
        sorter.done(*ready)
    return found


def _names(variables: Sequence[Variable]) -> list[str]:
    return [variable.name for variable in variables]


def _chosen(what: str, names: Sequence[str], known: Mapping[str, Variable]) -> tuple[Variable, ...]:
    listed = [names] if isinstance(names, str) else list(names)
    if len(set(listed)) < len(listed):
        raise FuzzyctlError(f"{what} has a name twice; keep one.")
    return tuple(known[choice(f"entry of {what},", name, known)] for name in listed)


@dataclass(frozen=True, repr=False)
class FuzzyTree(FuzzySystem):
    """Systems of any kinds, chained by name: an input that is named as another part's output takes its value.

    It gives what calling the parts one after another gives. Each keeps its own settings, also for an input beyond
    its range and for where no rule fires. `rules`, `sentences` and `firing_strengths` list those of all parts in turn.

    Parameters
    ----------
    parts : 1 to 100 systems, in any order. Those that name the same input share it. `renamed` makes names match.
    input_names : the order of the inputs that no part gives; by default that in which they first occur
    output_names : the outputs to give, which may be intermediate ones; by default those that no part reads

    Examples
    --------
    >>> from fuzzyctl.fuzzy import Sugeno
    >>> x = Variable.triangles("x", (0, 1), ["low", "high"])
    >>> half = Sugeno([x], [Variable("y", (0, 1))], ["if x is low then y = 0", "if x is high then y = 0.5"])
    >>> FuzzyTree([half, half.renamed({"x": "y", "y": "z"})])(x=1.0)
    0.25
    """

    parts: Sequence[FuzzySystem]
    input_names: Sequence[str] = field(default=(), kw_only=True)
    output_names: Sequence[str] = field(default=(), kw_only=True)

    # These follow from the parts, or are for each part to say.
    inputs: Sequence[Variable] = field(init=False)
    outputs: Sequence[Variable] = field(init=False)
    rules: Sequence[Rule] = field(init=False)
    and_method: str = field(init=False, default="min")
    or_method: str = field(init=False, default="max")
    defuzzifier: str = field(init=False, default="")
    outside: str = field(init=False, default="extend")
    no_rule: str = field(init=False, default="midpoint")
    defaults: Mapping[str, float] = field(init=False)
    per_output: Mapping[str, Mapping[str, str]] = field(init=False)

    _path = layout.TREE
    _output_terms = object

    def __post_init__(self) -> None:
        if not isinstance(self.parts, Sequence) or not all(isinstance(part, FuzzySystem) for part in self.parts):
            raise FuzzyctlError("the parts of a FuzzyTree must be a list of fuzzy systems.")
        parts = [own for part in self.parts for own in (part.parts if isinstance(part, FuzzyTree) else [part])]
        if not 0 < len(parts) <= MAX_PARTS:
            raise FuzzyctlError(f"a FuzzyTree has 1 to {MAX_PARTS} parts, not {len(parts)}.")
        for name, count in Counter(v.name for part in parts for v in part.outputs).items():
            if count > 1:
                raise FuzzyctlError(f"{count} parts have an output {name!r}; change one with part.renamed({{...}}).")
        given = {v.name: v for part in parts for v in part.outputs}
        read: dict[str, Variable] = {}
        for variable in (v for part in parts for v in part.inputs):
            read.setdefault(variable.name, variable)
        free = {name: variable for name, variable in read.items() if name not in given}
        assign(self, parts=tuple(parts), rules=tuple(rule for part in parts for rule in part.rules))
        self.order  # noqa: B018  (It refuses a circle.)
        inputs = _chosen("input_names", self.input_names or list(free), free)
        if len(inputs) < len(free):
            raise FuzzyctlError(f"input_names must list every input: {', '.join(free)}.")
        outputs = _chosen("output_names", self.output_names or [name for name in given if name not in read], given)
        defaults = {name: value for part in parts for name, value in part.defaults.items()}
        assign(
            self,
            inputs=inputs,
            outputs=outputs,
            input_names=tuple(_names(inputs)),
            output_names=tuple(_names(outputs)),
            defaults=Terms({v.name: defaults[v.name] for v in outputs if v.name in defaults}),
            per_output=Terms({}),
        )

    @cached_property
    def _givers(self) -> dict[str, int]:
        return {v.name: place for place, part in enumerate(self.parts) for v in part.outputs}

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The places in `parts`, in the order of their evaluation."""
        needs = {name: _names(self.parts[place].inputs) for name, place in self._givers.items()}
        return tuple(dict.fromkeys(self._givers[name] for stage in stages(needs) for name in stage))

    def part_of(self, output: str) -> FuzzySystem:
        """The part that gives an output, which may be an intermediate one."""
        return self.parts[self._givers[choice("output", output, self._givers)]]

    def with_part(self, place: int, part: FuzzySystem) -> Self:
        """A copy with another system at `parts[place]`."""
        parts = list(self.parts)
        parts[place] = part
        return replace(self, parts=parts)

    def propagate(self, inputs: Iterable[T], infer: Callable[[int, list[T]], Iterable[T]]) -> dict[str, T]:
        """Pass values of any kind, such as columns or formulas, through the chain.

        Parameters
        ----------
        inputs : one for each input
        infer : from a part's place in `parts` and its inputs, its outputs

        Returns
        -------
        The value of every variable, by name.
        """
        values = dict(zip(self.input_names, inputs, strict=True))
        for place in self.order:
            part = self.parts[place]
            values.update(zip(_names(part.outputs), infer(place, [values[v.name] for v in part.inputs]), strict=True))
        return values

    def _columns(self, rows: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        """Each variable as later parts read it, and each output with NaN where no rule fires."""
        fired: dict[str, Array] = {}

        def infer(place: int, columns: list[Array]) -> Array:
            part = self.parts[place]
            out = np.full((len(rows), len(part.outputs)), np.nan)
            part._infer_rows(np.column_stack(columns), out)
            fired.update(zip(_names(part.outputs), out.T, strict=True))
            return np.where(np.isnan(out), [part.fallback(output) for output in part.outputs], out).T

        return self.propagate(rows.T, infer), fired

    def _infer_rows(self, rows: Array, out: Array) -> bool:
        _, fired = self._columns(rows)
        out[:] = np.column_stack([fired[name] for name in self.output_names])
        return any(np.isnan(column).any() for column in fired.values()) or not np.isfinite(rows).all()

    def _fill_missing(self, rows: Array, out: Array) -> None:
        def infer(place: int, columns: list[Array]) -> Array:
            part = self.parts[place]
            points = np.column_stack(columns)
            known = ~np.isnan(points).any(axis=1)
            found = np.full((len(rows), len(part.outputs)), np.nan)
            found[known] = np.reshape(part(points[known]), (-1, len(part.outputs)))
            return found.T

        values = self.propagate(rows.T, infer)
        out[:] = np.column_stack([values[name] for name in self.output_names])

    def part_inputs(self, x: Named) -> list[Array]:
        """What each part is given at one point or many: an array of shape (n, its inputs)."""
        values, _ = self._columns(self._rows(finite_array("the input", self._points(x))))
        return [np.column_stack([values[v.name] for v in part.inputs]) for part in self.parts]

    def firing_strengths(self, x: Named | None = None, /, **named: ArrayLike) -> Array:
        points = self._points(x, named)
        pairs = zip(self.parts, self.part_inputs(points), strict=True)
        strengths = np.hstack([part.firing_strengths(own) for part, own in pairs])
        return strengths if points.ndim == 2 else strengths[0]

    def output_set(self, x: Named, output: str | None = None) -> OutputSet:
        name = output or self.output_names[0]
        return self.part_of(name).output_set(self.part_inputs(x)[self._givers[name]], name)

    def methods(self, output: str) -> layout.Methods:
        return self.part_of(output).methods(output)

    @property
    def gaps(self) -> tuple[Gap, ...]:
        """Those of the parts, each at a point of its own part's inputs."""
        return tuple(gap for part in self.parts for gap in part.gaps)

    @property
    def path(self) -> str:
        return "tree"

    @cached_property
    def has_closed_form(self) -> bool:
        return all(part.has_closed_form for part in self.parts)

    @cached_property
    def inference(self) -> Inference:
        """What `infer_tree` needs for the parts."""
        return infer_closed_form if self.has_closed_form else infer

    @cached_property
    def slots(self) -> dict[str, int]:
        """Each variable's place in one array: the inputs, and then the outputs of each part in `order`."""
        names = [*self.input_names, *(v.name for place in self.order for v in self.parts[place].outputs)]
        return {name: slot for slot, name in enumerate(names)}

    @cached_property
    def work_size(self) -> int:
        return len(self.slots) + max(len(part.inputs) + part.work_size for part in self.parts)

    @cached_property
    def _packed(self) -> Array:
        return self.packed_around([part._packed for part in self.parts])

    def packed_around(self, parts: Sequence[Array]) -> Array:
        """For `infer_tree`, from the packed parts.

        The body has the numbers of slots and of parts, and the slot of each output.
        For each part follow its size, itself as it is packed alone, and the slots of its inputs.
        """
        blocks: list[ArrayLike] = [header(self, layout.TREE), [len(self.slots), len(self.parts)]]
        blocks.append([self.slots[name] for name in self.output_names])
        for place in self.order:
            blocks += [[parts[place].size], parts[place], [self.slots[v.name] for v in self.parts[place].inputs]]
        return np.concatenate(blocks, dtype=np.float64)

    def replace(self, **changes: object) -> Self:
        """A copy with other `parts` or names. Any other setting goes to every part that has it."""
        own = {key: changes.pop(key) for key in ("parts", "name", "input_names", "output_names") if key in changes}
        tree = super().replace(**own)
        for key in changes:
            choice("setting of a tree", key, {name for part in tree.parts for name in (*part.choices, "resolution")})
        parts = [part.replace(**{k: v for k, v in changes.items() if hasattr(part, k)}) for part in tree.parts]
        return replace(tree, parts=parts) if changes else tree

    def renamed(self, names: Mapping[str, str]) -> Self:
        for name in names:
            choice("variable", name, self.slots)
        parts = [
            part.renamed({v.name: names.get(v.name, v.name) for v in (*part.inputs, *part.outputs)})
            for part in self.parts
        ]
        inputs, outputs = ([names.get(name, name) for name in own] for own in (self.input_names, self.output_names))
        return replace(self, parts=parts, input_names=inputs, output_names=outputs)

    def with_term(self, variable: str, name: str, term: FuzzySet | Consequent) -> Self:
        """A copy in which every part that has this term has it replaced. To change only one, use `with_part`."""
        choice("variable", variable, self.slots)
        terms = [
            [label for v in (*part.inputs, *part.outputs) if v.name == variable for label in v.terms]
            for part in self.parts
        ]
        choice(f"term of {variable},", name, [label for own in terms for label in own])
        pairs = zip(self.parts, terms, strict=True)
        return replace(self, parts=[p.with_term(variable, name, term) if name in own else p for p, own in pairs])

    def sentences(self, *, digits: int = 4) -> list[str]:
        return [sentence for part in self.parts for sentence in part.sentences(digits=digits)]

    def _repr_html_(self) -> str:
        return "".join(part._repr_html_() for part in self.parts)

    def __str__(self) -> str:
        return "\n\n".join([repr(self)[1:-1], *(f"part {k}: {part}" for k, part in enumerate(self.parts, 1))])

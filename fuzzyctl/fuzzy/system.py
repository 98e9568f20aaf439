"""Mamdani and Takagi-Sugeno systems: immutable values that are called like functions."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import choice, finite_array, floats, whole
from fuzzyctl._jit import Array
from fuzzyctl._notices import warn
from fuzzyctl.errors import ConclusionWarning, CoverageWarning, FuzzyctlError, NoRuleWarning
from fuzzyctl.fuzzy import _layout as layout
from fuzzyctl.fuzzy import packing
from fuzzyctl.fuzzy._blocks import fire_rows, infer_rows
from fuzzyctl.fuzzy._conclusions import Conclusions, OutputSet, aggregated_numbers, aggregated_sets, survey
from fuzzyctl.fuzzy._construction import check_output_settings, check_variables, read_rules
from fuzzyctl.fuzzy._coverage import Gap, find_gaps
from fuzzyctl.fuzzy._display import as_html, as_text
from fuzzyctl.fuzzy._layout import Methods
from fuzzyctl.fuzzy._point_call import PointCall
from fuzzyctl.fuzzy._reach import find_reach
from fuzzyctl.fuzzy.inference import Inference, inference_for
from fuzzyctl.fuzzy.interval.sets import IntervalConsequent
from fuzzyctl.fuzzy.rules import DUALS, Clause, Group, Premise, Rule, formula, group_hedges, quote
from fuzzyctl.fuzzy.sets import Consequent, FuzzySet, gaussmf, linear
from fuzzyctl.fuzzy.variables import Named, Variable, by_name

_SEQUENCES = (list, tuple)
_NUMBERS = (float, int)
_REPORTED = 5  # outputs in a warning
_AGGREGATIONS = ("max", "probor", "einstein_sum", "hamacher_sum", "bounded_sum", "sum")
# These give 0 (or, the "or"s, 1) although no operand does.
_ABRUPT = (
    "bounded_difference",
    "drastic_product",
    "nilpotent_minimum",
    "bounded_sum",
    "drastic_sum",
    "nilpotent_maximum",
)


@dataclass(frozen=True, repr=False)
class FuzzySystem:
    """What `Mamdani` and `Sugeno` share.

    Parameters
    ----------
    inputs, outputs : sequences of `Variable`
    rules : sentences or `Rule` objects, or one text with a sentence on each line
    and_method : "min", "prod", or another of `choices`
    or_method : "max", "probor", or another of `choices`
    outside : an input beyond its range is held at the edge ("clamp") or used as it is ("extend")
    no_rule : an output for which no rule fires is the middle of its range, with a `NoRuleWarning`
        ("midpoint"), or NaN ("nan"), or an error ("error")
    defaults : by name, the value of an output where no rule fires. For these outputs it replaces `no_rule`.
    per_output : by name, an output's own settings, such as {"tip": {"defuzzifier": "mom"}}
    """

    inputs: Sequence[Variable]
    outputs: Sequence[Variable]
    rules: Sequence[Any]  # They are given as text or `Rule`s, and kept as a tuple of `Rule`s.
    _: KW_ONLY
    name: str = ""
    and_method: str = "min"
    or_method: str = "max"
    defuzzifier: str = "centroid"
    outside: str = "clamp"
    no_rule: str = "midpoint"
    defaults: Mapping[str, float] = field(default_factory=dict)
    per_output: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    is_type2: ClassVar[bool] = False
    _path: ClassVar[int]
    _output_terms: ClassVar[type]
    #: The valid values of each setting.
    choices: ClassVar[dict[str, tuple[str, ...]]] = {
        "and_method": tuple(DUALS),
        "or_method": tuple(DUALS.values()),
        "outside": ("clamp", "extend"),
        "no_rule": ("midpoint", "nan", "error"),
    }

    def __post_init__(self) -> None:
        for name, valid in self.choices.items():
            choice(f"value of {name}", getattr(self, name), valid)
        check_variables(self, self._output_terms)
        check_output_settings(self)
        read_rules(self, self._output_terms)
        self._report_gaps()

    def methods(self, output: str) -> Methods:
        """The implication, aggregation and defuzzifier of an output: its own, or else the system's."""
        common = Methods(getattr(self, "implication", "prod"), getattr(self, "aggregation", "sum"), self.defuzzifier)
        return common._replace(**self.per_output[output]) if output in self.per_output else common

    def fallback(self, output: Variable) -> float:
        """What a controller takes for an output where no rule fires: its default, or the middle of its range."""
        return self.defaults.get(output.name, sum(output.range) / 2)

    @cached_property
    def _coverage(self) -> tuple[tuple[Gap, ...], bool]:
        if self._path == layout.SUGENO and self.path == "gaussian":
            return (), True
        return find_gaps(self.inputs, self.outputs, self.rules)

    def _report_gaps(self) -> None:
        gaps, complete = self._coverage
        found = [f"for {gap.output!r} at {self._describe(gap.point)}" for gap in gaps[:_REPORTED]]
        if len(gaps) > _REPORTED:
            found.append(f"for {len(gaps) - _REPORTED} more outputs")
        if found:
            message = f"no rule fires {', nor '.join(found)}. Widen a set or add a rule there."
        elif abrupt := self._abrupt_operator():
            message = f"no gap was found, but under {abrupt} a rule can be silent although its sets are not 0."
        elif not complete:
            message = "the rule base is too intricate to search for gaps completely; none was found."
        else:
            return
        warn(message, CoverageWarning)

    def _abrupt_operator(self) -> str:
        """An operator under which the search for gaps, which looks only at the sets, can miss one."""
        if self.and_method in _ABRUPT and any(len(rule.clauses) > 1 for rule in self.rules):
            return self.and_method
        if self.or_method in _ABRUPT and any("not" in group_hedges(rule) for rule in self.rules):
            return self.or_method
        return ""

    def _describe(self, point: Sequence[float] | Array) -> str:
        return ", ".join(f"{v.name} = {x:g}" for v, x in zip(self.inputs, point, strict=True))

    @property
    def gaps(self) -> tuple[Gap, ...]:
        """For each output that has one, a point within the input ranges at which no rule fires."""
        return self._coverage[0]

    @cached_property
    def _conclusions(self) -> list[Conclusions]:
        return survey(self.outputs, self.rules) if self._output_terms is FuzzySet else []

    @cached_property
    def singletons(self) -> tuple[tuple[float, ...], ...]:
        """For each Mamdani output, the places within its range at which rules conclude a set of no width."""
        return tuple(conclusions.places for conclusions in self._conclusions)

    @property
    def n_rules(self) -> int:
        """The number of rules."""
        return len(self.rules)

    @cached_property
    def _general(self) -> Array:
        return packing.pack_general(self, self._path)

    @cached_property
    def _packed(self) -> Array:
        fast = packing.pack_table(self) if self._path == layout.MAMDANI else packing.pack_gaussian(self)
        return self._general if fast is None else fast

    @property
    def packed(self) -> Array:
        """The system as one array, for `infer` inside a kernel; a tree's is for `infer_tree`."""
        return self._packed.copy()

    @cached_property
    def work_size(self) -> int:
        """How many floats of working memory `infer` needs."""
        return packing.work_size(self)

    @cached_property
    def has_closed_form(self) -> bool:
        """Whether every output is a formula in the strengths of the rules, so that `infer_closed_form` evaluates it."""
        return packing.has_closed_form(self._packed)

    @cached_property
    def inference(self) -> Inference:
        """The part of `infer` that it needs. A kernel that calls only this compiles faster."""
        return inference_for(self._packed)

    @property
    def path(self) -> str:
        """Which kernel evaluates the system: "table", "gaussian", "general", "type2" or "tree"."""
        return {layout.TABLE: "table", layout.GAUSSIAN: "gaussian"}.get(int(self._packed[0]), "general")

    def _points(self, x: Named | None, named: Mapping[str, ArrayLike] | None = None) -> Array:
        if named or x is None:
            x = self._from_keywords(x, named or {})
        if type(x) is not np.ndarray:
            x = by_name("the input", x, [variable.name for variable in self.inputs])
        return floats("the input", x)

    def _from_keywords(self, x: Named | None, named: Mapping[str, ArrayLike]) -> Named:
        names = [variable.name for variable in self.inputs]
        if x is not None:
            raise FuzzyctlError("give the inputs either by position or as keywords, not both.")
        if list(named) == ["x"] and (len(names) > 1 or "x" not in names) and np.ndim(named["x"]):
            return named["x"]  # the whole point, under the name of its parameter
        for name in named:
            choice("input", name, names)
        return named

    def _rows(self, x: Array) -> Array:
        n = len(self.inputs)
        if x.ndim > 2 or (x.shape or (1,))[-1] != n:
            names = ", ".join(variable.name for variable in self.inputs)
            raise FuzzyctlError(
                f"the system takes one point of shape ({n},) or many of shape (n, {n}), "
                f"in the order {names}; this has shape {x.shape}."
            )
        return np.require(x.reshape(-1, n), requirements="W")

    @cached_property
    def _one_point(self) -> PointCall:
        return PointCall(self._packed, self.work_size)

    def _infer_rows(self, rows: Array, out: Array) -> bool:
        """Returns whether an input is not finite or an output is NaN."""
        return infer_rows(self._packed, self.work_size, self.inference, rows, out)

    def __call__(self, x: Named | None = None, /, **named: ArrayLike) -> Array | float:
        """Run the inference.

        Parameters
        ----------
        x : one point, shape (inputs,), or many, shape (n, inputs), in the inputs' units. The keys of a dict, the
            columns of a DataFrame and the labels of a Series go by the inputs' names.
        **named : the inputs by name, in place of `x`

        Returns
        -------
        With one output, a float or an array of shape (n,); with several, of shape (outputs,) or (n, outputs).

        Examples
        --------
        >>> x = Variable.triangles("x", (0, 1), ["low", "high"])
        >>> system = Sugeno([x], [Variable("y", (0, 4))], ["if x is low then y = 0", "if x is high then y = 4"])
        >>> system(x=0.25), system([[0.5], [1.0]])
        (1.0, array([2., 4.]))
        """
        point = x.tolist() if type(x) is np.ndarray and x.ndim == 1 else x
        if isinstance(point, _SEQUENCES) and point and isinstance(point[0], _NUMBERS) and not named:
            try:
                value = self._one_point.run(*point)
                if value == value:
                    return value
            except (TypeError, ValueError, OverflowError):
                pass  # The checks below name the cause.
        points = self._points(x, named)
        rows = self._rows(points)
        out = np.empty((len(rows), len(self.outputs)))
        if self._infer_rows(rows, out):
            self._fill_missing(finite_array("the input", rows), out)
        if len(self.outputs) == 1:
            return out[:, 0] if points.ndim == 2 else float(out[0, 0])
        return out if points.ndim == 2 else out[0]

    def _fill_missing(self, rows: Array, out: Array) -> None:
        np.copyto(out, [self.defaults.get(output.name, np.nan) for output in self.outputs], where=np.isnan(out))
        missing = np.isnan(out)
        if self.no_rule == "nan" or not missing.any():
            return
        row, column = np.argwhere(missing)[0]
        cause, remedy = self._why_missing(self.outputs[column].name, rows[row])
        message = f"{cause} at {self._describe(rows[row])}"
        if (more := int(missing.any(axis=1).sum()) - 1) > 0:
            message += f" and at {more} more points"
        if self.no_rule == "error":
            raise FuzzyctlError(f"{message}. {remedy}")
        warn(f"{message}; the output is the middle of its range.", NoRuleWarning)
        np.copyto(out, [sum(output.range) / 2 for output in self.outputs], where=missing)

    def _why_missing(self, output: str, point: Array) -> tuple[str, str]:
        """The cause of an output without a value, and the remedy."""
        if self._output_terms is FuzzySet:
            fired = [self.rules[r] for r in np.flatnonzero(self.firing_strengths(point)).tolist()]
            if any(clause.variable == output for rule in fired for clause in rule.conclusions):
                if getattr(self, "resolution", None):
                    return f"the sets concluded for {output!r} miss its grid", "Move them, or leave out resolution."
                return f"the sets concluded for {output!r} are 0 over its range", "Widen the range or move them."
        return f"no rule fires for {output!r}", "Widen a set or add a rule there."

    def where_fired(self, x: Named) -> Array:
        """The outputs as (n, outputs), with NaN and no warning where no rule fires."""
        rows = self._rows(finite_array("the input", self._points(x)))
        out = np.empty((len(rows), len(self.outputs)))
        self._infer_rows(rows, out)
        return out

    def firing_strengths(self, x: Named | None = None, /, **named: ArrayLike) -> Array:
        """How strongly each rule fires, with its weight and not normalised.

        Parameters
        ----------
        x, **named : one point or many, as for a call

        Returns
        -------
        An array of shape (rules,) or (n, rules).

        Examples
        --------
        >>> x = Variable.triangles("x", (0, 1), ["low", "high"])
        >>> system = Sugeno([x], [Variable("y", (0, 4))], ["if x is low then y = 0", "if x is high then y = 4"])
        >>> system.firing_strengths(x=0.25)
        array([0.75, 0.25])
        """
        points = finite_array("the input", self._points(x, named))
        rows = self._rows(points)
        strengths = np.empty((len(rows), self.n_rules))
        fire_rows(self._general, self.work_size, rows, strengths)
        return strengths if points.ndim == 2 else strengths[0]

    def output_set(self, x: Named, output: str | None = None) -> OutputSet:
        """The aggregated set of an output, before defuzzification.

        Parameters
        ----------
        x : one point, as for a call
        output : its name; by default the first

        Returns
        -------
        OutputSet
            Arrays of values and degrees. A Mamdani set is given at 1001 even steps and at its knots. A Takagi-Sugeno
            set has one value for each distinct conclusion that fires.

        Examples
        --------
        >>> x = Variable.triangles("x", (0, 1), ["low", "high"])
        >>> system = Sugeno([x], [Variable("y", (0, 4))], ["if x is low then y = 0", "if x is high then y = 4"])
        >>> system.output_set([0.25])
        OutputSet(values=array([0., 4.]), degrees=array([0.75, 0.25]))
        """
        variable, point = self._output_at(x, output)
        pairs = zip(self.rules, self.firing_strengths(point).tolist(), strict=True)
        fired = [(c, w) for rule, w in pairs if w > 0 for c in rule.conclusions if c.variable == variable.name]
        if self._output_terms is FuzzySet:
            return aggregated_sets(variable, fired, self.methods(variable.name))
        return aggregated_numbers(variable, fired, self.methods(variable.name), self._clamped(point))

    def _output_at(self, x: Named, output: str | None) -> tuple[Variable, Array]:
        outputs = {variable.name: variable for variable in self.outputs}
        rows = self._rows(finite_array("the input", self._points(x)))
        if len(rows) != 1:
            raise FuzzyctlError(f"an output set belongs to one point, not {len(rows)}.")
        return outputs[choice("output", output or self.outputs[0].name, outputs)], rows[0]

    def _clamped(self, point: Array) -> Array:
        return np.clip(point, *np.transpose([v.range for v in self.inputs])) if self.outside == "clamp" else point

    def reach(self) -> Array:
        """The least and the greatest value that each output takes within the inputs' ranges, where a rule fires.

        A centroid, for one, never reaches the ends of its range. The values are found by a search from the knots of
        the sets: each is really taken, but with many inputs a narrow peak can be missed.

        Returns
        -------
        An array of shape (outputs, 2), with NaN for an output for which no rule was found to fire.

        Examples
        --------
        >>> e, u = (Variable.triangles(name, (-1, 1), ["N", "P"]) for name in ("e", "u"))
        >>> Mamdani([e], [u], ["if e is N then u is N", "if e is P then u is P"]).reach().round(3)
        array([[-0.333,  0.333]])
        """
        return find_reach(self)

    def replace(self, **changes: object) -> Self:
        """A copy with other settings, variables or rules. Nothing is compiled again."""
        return replace(self, **changes)  # type: ignore[arg-type]

    def with_term(self, variable: str, name: str, term: FuzzySet | Consequent) -> Self:
        """Replace or add one membership function or consequent.

        Parameters
        ----------
        variable, name : the names of an input or output, and of its term
        term : such as `trimf(0, 1, 2)` or `constant(1)`

        Returns
        -------
        A copy of the system.

        Examples
        --------
        >>> x = Variable.triangles("x", (0, 1), ["low", "high"])
        >>> system = Sugeno([x], [Variable("y", (0, 4))], ["if x is low then y = 0", "if x is high then y = 4"])
        >>> system.with_term("y", "f2", linear([8.0]))(x=0.5)
        2.0
        """
        choice("variable", variable, (v.name for v in (*self.inputs, *self.outputs)))
        inputs, outputs = (
            [v.with_term(name, term) if v.name == variable else v for v in group]
            for group in (self.inputs, self.outputs)
        )
        return replace(self, inputs=inputs, outputs=outputs)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """A copy whose variables have other names, as for chaining in a `FuzzyTree`.

        Parameters
        ----------
        names : from old to new

        Returns
        -------
        A copy of the system.

        Examples
        --------
        >>> x = Variable.triangles("x", (0, 1), ["low", "high"])
        >>> Sugeno([x], [Variable("y", (0, 4))], ["if x is low or x is high then y = 2*x"]).renamed({"x": "e"})(e=0.5)
        1.0
        """
        new = {v.name: v.name for v in (*self.inputs, *self.outputs)}
        new |= {choice("variable", old, new): name for old, name in names.items()}

        def clause(own: Clause) -> Clause:
            return own._replace(variable=new[own.variable])

        def premises(group: tuple[Premise, ...]) -> tuple[Premise, ...]:
            return tuple(
                replace(p, premises=premises(p.premises)) if isinstance(p, Group) else clause(p) for p in group
            )

        return replace(
            self,
            inputs=[replace(v, name=new[v.name]) for v in self.inputs],
            outputs=[replace(v, name=new[v.name]) for v in self.outputs],
            rules=[
                replace(rule, premises=premises(rule.premises), conclusions=tuple(map(clause, rule.conclusions)))
                for rule in self.rules
            ],
            defaults={new[name]: value for name, value in self.defaults.items()},
            per_output={new[name]: own for name, own in self.per_output.items()},
        )

    def sentences(self, *, digits: int = 4) -> list[str]:
        """The rules in words. Formulas are rounded to `digits` significant digits."""
        outputs = {output.name: output.terms for output in self.outputs}
        names = [variable.name for variable in self.inputs]

        def word(clause: Clause) -> str:
            term = outputs[clause.variable][clause.term]
            if isinstance(term, IntervalConsequent):
                left, right = (formula(end, names, digits) for end in (term.left, term.right))
                return f"{quote(clause.variable)} = [{left}, {right}]"
            if isinstance(term, Consequent):
                return f"{quote(clause.variable)} = {formula(term, names, digits)}"
            return str(clause)

        return [rule.sentence([word(clause) for clause in rule.conclusions]) for rule in self.rules]

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(v.name for v in group) for group in (self.inputs, self.outputs))
        name = f" {self.name!r}" if self.name else ""
        return f"<{type(self).__name__}{name}: ({inputs}) -> ({outputs}), {self.n_rules} rules>"

    def _repr_html_(self) -> str:
        return as_html(self)

    def __str__(self) -> str:
        return as_text(self)


@dataclass(frozen=True, repr=False, kw_only=True)
class Mamdani(FuzzySystem):
    """A system whose rules conclude fuzzy sets. See `FuzzySystem` for the common parameters.

    Parameters
    ----------
    implication : "min" clips a concluded set at the rule's strength, "prod" scales it
    aggregation : "max", "sum" or "probor"
    defuzzifier : "centroid", "bisector", or the mean ("mom"), smallest ("som") or largest ("lom") of the
        maxima, taken over the output's range. As in MATLAB, "som" and "lom" go by absolute value;
        "leftmost" and "rightmost" go by signed value. "first_mom" is the middle of the leftmost plateau.
    resolution : if given, sum over this many points instead of the exact value; MATLAB uses 101

    A set of no width, such as `trimf(2, 2, 2)`, is a singleton. The centroid of singletons is their mean, weighted
    by height. Beside a wide set that fires they have no weight, and such a mixture gets a `ConclusionWarning`.

    Examples
    --------
    >>> e, u = (Variable.triangles(name, (-1, 1), ["N", "P"]) for name in ("e", "u"))
    >>> round(Mamdani([e], [u], ["if e is N then u is N", "if e is P then u is P"])(e=1.0), 3)
    0.333
    """

    implication: str = "min"
    aggregation: str = "max"
    resolution: int | None = None

    _path = layout.MAMDANI
    _output_terms = FuzzySet
    choices = FuzzySystem.choices | {
        "implication": ("min", "prod", "einstein_product", "hamacher_product"),
        "aggregation": _AGGREGATIONS,
        "defuzzifier": ("centroid", "bisector", "mom", "som", "lom", "leftmost", "rightmost", "first_mom"),
    }

    def __post_init__(self) -> None:
        if self.resolution is not None and whole("resolution", self.resolution, 2) > 10_000_000:
            raise FuzzyctlError("resolution is at most 10,000,000 points; leave it out for the exact value.")
        super().__post_init__()
        remarks = []
        for conclusions in self._conclusions:
            remarks += conclusions.remarks(
                self.methods(conclusions.output.name).defuzzifier in ("centroid", "bisector")
            )
        for remark in remarks[:_REPORTED]:
            warn(remark, ConclusionWarning)


@dataclass(frozen=True, repr=False, kw_only=True)
class Sugeno(FuzzySystem):
    """A Takagi-Sugeno system of order 0 or 1. See `FuzzySystem` for the common parameters.

    The output is the average ("wtaver") or sum ("wtsum") of the rules' conclusions, weighted by strength.
    The strengths of rules with equal conclusions add up, unless `aggregation` is "max" or another "or".

    Examples
    --------
    >>> x = Variable.triangles("x", (0, 1), ["low", "high"])
    >>> Sugeno([x], [Variable("y", (0, 4))], ["if x is low then y = 1", "if x is high then y = 4*x"])([0.5])
    1.5
    """

    and_method: str = "prod"
    or_method: str = "probor"
    defuzzifier: str = "wtaver"
    aggregation: str = "sum"

    _path = layout.SUGENO
    _output_terms = Consequent
    choices = FuzzySystem.choices | {"defuzzifier": ("wtaver", "wtsum"), "aggregation": _AGGREGATIONS}

    @classmethod
    def from_gaussians(
        cls,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        centres: ArrayLike,
        widths: ArrayLike,
        coefficients: ArrayLike,
        *,
        name: str = "",
        and_method: str = "prod",
    ) -> Self:
        """One rule for each row of `centres`, with sets named after their centres. Inputs are not clamped.

        Parameters
        ----------
        inputs, outputs : variables that give the names and ranges
        centres, widths : (rules, inputs). An infinite width means that the input does not matter.
        coefficients : (rules, outputs, inputs + 1), the offset last

        Returns
        -------
        Sugeno

        Examples
        --------
        >>> x, y = Variable("x", (0, 1)), Variable("y", (0, 4))
        >>> Sugeno.from_gaussians([x], [y], [[0], [1]], [[0.5], [0.5]], [[[0, 1]], [[0, 3]]])(x=0.5)
        2.0
        """
        middles = finite_array("centres", centres)
        sigmas = floats("widths", widths)
        rows = finite_array("coefficients", coefficients).reshape(len(middles), len(outputs), len(inputs) + 1)
        labels: list[dict[FuzzySet, str]] = [{} for _ in inputs]
        taken: list[dict[str, int]] = [{} for _ in inputs]
        rules = []
        for r, (middle, sigma) in enumerate(zip(middles, sigmas, strict=True), 1):
            premises = []
            for i in np.flatnonzero(~np.isinf(sigma)).tolist():
                term = gaussmf(sigma[i], middle[i])
                if term not in labels[i]:
                    label = f"near {middle[i] + 0.0:.4g}"
                    taken[i][label] = count = taken[i].get(label, 0) + 1
                    labels[i][term] = label if count == 1 else f"{label} ({count})"
                premises.append(Clause(inputs[i].name, labels[i][term]))
            rules.append(Rule(tuple(premises), tuple(Clause(output.name, f"f{r}") for output in outputs)))
        return cls(
            [
                replace(variable, terms={label: term for term, label in named.items()})
                for variable, named in zip(inputs, labels, strict=True)
            ],
            [
                replace(output, terms={f"f{r}": linear(row[:-1], row[-1]) for r, row in enumerate(rows[:, o], 1)})
                for o, output in enumerate(outputs)
            ],
            rules,
            name=name,
            and_method=and_method,
            outside="extend",
        )

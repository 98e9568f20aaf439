"""A hierarchical recurrent fuzzy system, after Nürnberger (2001)."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, choice, finite_array, interval, whole
from fuzzyctl._jit import Array, compiled, index
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Clause, FuzzySet, Rule, Variable, gaussmf, sigmf
from fuzzyctl.fuzzy.sentences import parse_rule
from fuzzyctl.identify._recurrent_kernel import DEPTH, VARIABLES, advance, age, roll
from fuzzyctl.loop import Plant

MAX_RULES = 5000
MAX_TERMS = 500
MAX_DELAY = 200


def signal(
    name: str, range: tuple[float, float], premises: Sequence[str] = ("neg", "pos"), conclusions: Sequence[str] = ()
) -> Variable:
    """A variable with the usual starting sets, each list of names from low to high.

    The outer `premises` are a falling and a rising logistic, with Gaussians between. The `conclusions` are
    Gaussians, evenly spread over one and a half times the range.

    Parameters
    ----------
    name : as the rules say it
    range : (low, high), in the signal's units
    premises : the terms that rules may test
    conclusions : the terms that rules may set; none for an input

    Returns
    -------
    a `Variable`, for a `RecurrentSystem`

    Examples
    --------
    >>> list(signal("v", (-1, 1), ["neg", "pos"], ["N", "Z", "P"]).terms)
    ['neg', 'pos', 'N', 'Z', 'P']
    """
    low, high = interval(f"the range of {name!r}", range)
    middle = (low + high) / 2
    half = (high - low) / 2
    n = len(premises)
    if 1 in (n, len(conclusions)) or len({*premises, *conclusions}) < n + len(conclusions):
        raise FuzzyctlError(f"{name!r} needs distinct names, and two or more (or none) of each kind of term.")
    centres = np.linspace(-1, 1, n) * (n - 2) / max(n - 1, 1) * half + middle
    slope = (2 if n == 2 else 2.5 * (n - 1)) / half
    sets = [gaussmf(half / (1.2 * max(n - 1, 1)), centre) for centre in centres]
    if n:
        sets[0] = sigmf(-slope, centres[0])
        sets[-1] = sigmf(slope, centres[-1])
    spread = np.linspace(-1.5, 1.5, len(conclusions)) * half + middle
    sets += [gaussmf(1.5 * half / (len(conclusions) - 1), centre) for centre in spread]
    return Variable(name, (low, high), dict(zip((*premises, *conclusions), sets, strict=True)))


def _delayed(reference: str) -> tuple[str, int]:
    found = re.fullmatch(r"(.+)\[t(?:-(\d{1,9}))?\]", reference)
    return (found[1], int(found[2] or 0)) if found else (reference, 0)


def _squeezed(text: str) -> str:
    return re.sub(r"\s*\[\s*t\s*(?:(-)\s*(\d+)\s*)?\]", r"[t\1\2]", text)


class Link(NamedTuple):
    """One rule with one conclusion, by indices. Each premise is (variable, delay, term)."""

    sentence: str
    target: int
    term: int
    premises: list[tuple[int, int, int]]


@dataclass(frozen=True, repr=False)
class RecurrentSystem(Plant):
    """Rules that feed one another, and themselves through delays. It is also a plant, for `simulate`.

    A rule reads `if v[t-1] is neg and a[t] is pos then v is NS`; a name alone means [t]. Its strength is the product
    of its premises, and a variable is the mean of the concluded centres weighted by area (strength times width).
    All uses of a term share its parameters. Premises are `gaussmf` or `sigmf`, and conclusions `gaussmf`.

    Parameters
    ----------
    outputs : variables that are computed and measured; `signal` makes them
    rules : sentences, or one text with a sentence on each line
    inputs : variables that come from outside
    inner : variables that are computed but not measured. They start at 0, and need not gain a physical meaning.
    sensors : the outputs that a controller sees; by default the first

    Examples
    --------
    >>> x = signal("x", (-1, 1), ["neg", "pos"], ["N", "P"])
    >>> model = RecurrentSystem([x], ["if x[t-1] is neg then x is P", "if x[t-1] is pos then x is N"])
    >>> np.sign(model.run({"x": [1.0]}, samples=4)["x"])
    array([ 1., -1.,  1., -1.])
    """

    outputs: Sequence[Variable]
    rules: Sequence[str]
    inputs: Sequence[Variable] = ()
    inner: Sequence[Variable] = ()
    sensors: Sequence[str] = ()
    dt: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        lines = self.rules.splitlines() if isinstance(self.rules, str) else self.rules
        assign(self, outputs=tuple(self.outputs), inputs=tuple(self.inputs), inner=tuple(self.inner))
        assign(self, rules=tuple(_squeezed(line.strip()) for line in lines if line.strip()))
        names = [variable.name for variable in self.variables]
        if not self.outputs or len(set(names)) < len(names):
            raise FuzzyctlError("a recurrent system needs at least one output, and a different name for each variable.")
        if len(self.rules) > MAX_RULES or len(self.terms) > MAX_TERMS:
            raise FuzzyctlError(f"a recurrent system has at most {MAX_RULES} rules and {MAX_TERMS} terms.")
        measured = [variable.name for variable in self.outputs]
        assign(self, sensors=tuple(choice("output", name, measured) for name in self.sensors or measured[:1]))
        self.parameters()

    @classmethod
    def from_templates(
        cls, outputs: Sequence[Variable], templates: Sequence[str],
        *, inputs: Sequence[Variable] = (), inner: Sequence[Variable] = (), **others: Any,
    ) -> Self:  # fmt: skip
        """A rule for each combination of premises in templates such as `v <- v[t-1], a[t]`.

        All conclude the middle term, until `train(..., choose_rules=True)` picks better ones. A variable's premise
        terms are those up to its last logistic set, as `signal` orders them, and the rest are its conclusions.
        """
        variables = {v.name: v for v in (*outputs, *inputs, *inner)}
        rules = []
        for template in templates:
            target, _, sources = (part.strip() for part in _squeezed(template).partition("<-"))
            try:
                references = [source.strip() for source in sources.split(",")]
                options = [split_terms(variables[choice("variable", _delayed(r)[0], variables)])[0] for r in references]
                conclusions = split_terms(variables[choice("variable", target, variables)])[1]
                if not (conclusions and 0 < math.prod(map(len, options)) <= MAX_RULES):
                    raise FuzzyctlError(f"it needs terms of both kinds, and must make at most {MAX_RULES} rules.")
            except FuzzyctlError as error:
                raise FuzzyctlError(f"template '{template}': {error}") from None
            middle = (Clause(target, conclusions[len(conclusions) // 2]),)
            rules += [str(Rule(tuple(map(Clause, references, terms)), middle)) for terms in itertools.product(*options)]
        return cls(outputs, rules, inputs, inner, **others)

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Outputs, then inner variables, then inputs."""
        return (*self.outputs, *self.inner, *self.inputs)

    @cached_property
    def terms(self) -> list[tuple[int, str, FuzzySet]]:
        """(variable, name, set) of every term, in the order of the parameters."""
        return [(i, name, term) for i, v in enumerate(self.variables) for name, term in v.sets.items()]

    @property
    def n_rules(self) -> int:
        """The number of rules."""
        return len(self.links)

    def _read(self, sentence: str, names: list[str], terms: dict[tuple[int, str], int]) -> list[Link]:
        rule, formulas = parse_rule(sentence, [], "")
        if (
            formulas
            or rule.connective == "or"
            or rule.weight != 1
            or any(not c.is_plain for c in rule.premises + rule.conclusions)
        ):
            raise FuzzyctlError("a recurrent rule has only 'is' and 'and': no 'or', 'not', weight or formula.")

        def place(clause: Clause, shapes: tuple[str, ...]) -> tuple[int, int, int]:
            name, delay = _delayed(clause.variable)
            i = names.index(choice("variable", name, names))
            term = self.variables[i].sets[choice(f"term of {name},", clause.term, self.variables[i].terms)]
            if getattr(term, "shape", "") not in shapes or not term.params[0] or delay > MAX_DELAY:
                raise FuzzyctlError(f"{clause} needs a {' or '.join(shapes)} set, and a delay of at most {MAX_DELAY}.")
            return i, delay, terms[i, clause.term]

        premises = [place(clause, ("gaussmf", "sigmf")) for clause in rule.clauses]
        links = []
        for clause in rule.conclusions:
            target, delay, term = place(clause, ("gaussmf",))
            if delay or target >= len(names) - len(self.inputs):
                raise FuzzyctlError(f"it cannot set {clause.variable}, which is an input or lies in the past.")
            links.append(Link(str(replace(rule, conclusions=(clause,))), target, term, premises))
        return links

    @cached_property
    def links(self) -> list[Link]:
        """The rules by indices, in an order in which they can be computed."""
        names = [variable.name for variable in self.variables]
        links = []
        terms = {(i, name): k for k, (i, name, _) in enumerate(self.terms)}
        for sentence in self.rules:
            try:
                links += self._read(sentence, names, terms)
            except FuzzyctlError as error:
                raise FuzzyctlError(f"rule '{sentence}': {error}") from None
        needs: dict[int, set[int]] = {}
        for link in links:
            needs.setdefault(link.target, set()).update(v for v, delay, _ in link.premises if delay == 0)
        for i in range(len(names) - len(self.inputs)):
            if i not in needs:
                raise FuzzyctlError(f"no rule sets {names[i]!r}; add one, or make it an input.")
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            cycle = error.args[1]
            link = next(k for k in links if k.target == cycle[1] and any(q[:2] == (cycle[0], 0) for q in k.premises))
            raise FuzzyctlError(
                f"rule '{link.sentence}' closes a cycle without delay ({' -> '.join(names[i] for i in cycle)}). "
                f"Use an earlier value, such as {names[cycle[0]]}[t-1]."
            ) from None
        return sorted(links, key=lambda link: order.index(link.target))

    @cached_property
    def depth(self) -> int:
        """The longest delay, and at least 1: how many first samples start a run."""
        return max([1, *(delay for link in self.links for _, delay, _ in link.premises)])

    def parameters(self) -> Array:
        theta = []
        kinds = []
        for _, name, term in self.terms:
            if getattr(term, "shape", "") not in ("gaussmf", "sigmf") or not term.params[0]:
                raise FuzzyctlError(f"the term {name!r} must be a gaussmf, or a sigmf that is not flat.")
            logistic = term.shape == "sigmf"
            theta += [term.params[1], (-1 if logistic else 1) * math.log(abs(term.params[0]))]
            kinds.append(math.copysign(logistic, term.params[0]))
        groups = [list(group) for _, group in itertools.groupby(self.links, lambda link: link.target)]
        p = [len(self.variables), self.depth, len(self.terms), *theta, *kinds, len(groups)]
        for group in groups:
            p += [group[0].target, len(group)]
            p += [value for link in group for value in (link.term, len(link.premises), *sum(link.premises, ()))]
        sensors = [[variable.name for variable in self.outputs].index(name) for name in self.sensors]
        return np.array([*p, *sensors, len(self.inputs)], dtype=np.float64)

    def with_theta(self, theta: Array) -> Self:
        """A copy whose terms have these (centre, log-width) pairs."""
        terms: list[dict[str, FuzzySet]] = [{} for _ in self.variables]
        for (i, name, old), (centre, log_width) in zip(self.terms, theta.reshape(-1, 2), strict=True):
            logistic = sigmf(math.copysign(math.exp(-log_width), old.params[0]), centre)
            terms[i][name] = logistic if old.shape == "sigmf" else gaussmf(math.exp(log_width), centre)
        new = [replace(variable, terms=own) for variable, own in zip(self.variables, terms, strict=True)]
        a = len(self.outputs)
        b = len(self.outputs) + len(self.inner)
        return replace(self, outputs=new[:a], inner=new[a:b], inputs=new[b:])

    @property
    def known(self) -> Array:
        """For each variable: 1 if it is measured, 0 if inner, 2 if an input."""
        return np.repeat([1, 0, 2], [len(self.outputs), len(self.inner), len(self.inputs)])

    def table(self, record: Mapping[str, ArrayLike], samples: int | None = None) -> Array:
        """A record as (samples, variables). With `samples`, outputs need only their first `depth` values."""
        columns = {}
        for variable in (*self.outputs, *self.inputs):
            if variable.name not in record:
                raise FuzzyctlError(f"the record lacks {variable.name!r}; it has {', '.join(map(str, record))}.")
            columns[variable.name] = finite_array(variable.name, record[variable.name]).ravel()
        n = max(map(len, columns.values())) if samples is None else whole("samples", samples)
        data = np.zeros((n, len(self.variables)))
        for i, variable in enumerate(self.variables):
            needed = min(self.depth, n) if samples is not None and self.known[i] == 1 else n
            if len(values := columns.get(variable.name, data[:, i])) < needed:
                raise FuzzyctlError(f"{variable.name!r} has {len(values)} values, but needs {needed}.")
            data[:needed, i] = values[:needed]
        return data

    def run(self, record: Mapping[str, ArrayLike], samples: int | None = None) -> dict[str, Array]:
        """A free run, from the record's inputs and the first `depth` values of its outputs.

        Parameters
        ----------
        record : a dict or DataFrame with the values of each output and input
        samples : how long the run is; by default as long as the record

        Returns
        -------
        the values of every variable, by name
        """
        longest = max((np.size(record[name]) for name in record), default=1)
        data = self.table(record, longest if samples is None else samples)
        out = np.empty_like(data)
        roll(self.parameters(), data, self.known, len(data), out, np.empty((0, 0)))
        return {variable.name: column for variable, column in zip(self.variables, out.T, strict=True)}

    @property
    def n_states(self) -> int:
        return (self.depth + 1) * len(self.variables)

    @property
    def work_size(self) -> int:
        return self.n_rules

    @property
    def n_inputs(self) -> int:
        return max(len(self.inputs), 1)

    @property
    def n_outputs(self) -> int:
        return len(self.sensors)

    def initial_state(self) -> Array:
        """Every variable now, and then at each delay."""
        for link in self.links:
            if any(self.known[v] == 2 and delay == 0 for v, delay, _ in link.premises):
                raise FuzzyctlError(f"rule '{link.sentence}': in a loop, an input acts one sample later; use [t-1].")
        return super().initial_state()

    def output(self, x: Array) -> Array:
        return x[[[variable.name for variable in self.outputs].index(name) for name in self.sensors]]

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        n = index(p[VARIABLES])
        n_inputs = index(p[p.size - 1])
        history = x[: (index(p[DEPTH]) + 1) * n]
        for i in range(n_inputs):
            history[n - n_inputs + i] = u[i]
        age(history, n)
        advance(p, history, x[:0], x[history.size :])
        for i in range(y.size):
            y[i] = history[index(p[p.size - 1 - y.size + i])]
        return 0

    def __repr__(self) -> str:
        return f"<RecurrentSystem: {', '.join(variable.name for variable in self.variables)}; {self.n_rules} rules>"

    def __str__(self) -> str:
        lines = [repr(self)[1:-1]]
        for i, name, term in self.terms:
            lines.append(
                f"    {self.variables[i].name} is {name}: {term.shape}({term.params[0]:.4g}, {term.params[1]:.4g})"
            )
        return "\n".join([*lines, *(f"{i}. {link.sentence}" for i, link in enumerate(self.links, 1))])


def split_terms(variable: Variable) -> tuple[list[str], list[str]]:
    """The names of a variable's terms up to its last logistic set, and of those after it."""
    names = list(variable.terms)
    cut = max((i + 1 for i, name in enumerate(names) if variable.sets[name].shape == "sigmf"), default=0)
    return names[:cut], names[cut:]

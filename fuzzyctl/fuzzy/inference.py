"""Compiled inference at one point of a packed system. `packing` describes each body that is read here."""

import math
from collections.abc import Callable

from fuzzyctl._jit import Array, index, inlined, inner
from fuzzyctl.fuzzy._firing import fire
from fuzzyctl.fuzzy._layout import (
    AND,
    GAUSSIAN,
    MAMDANI,
    N_INPUTS,
    N_OUTPUTS,
    N_RULES,
    PATH,
    RANGES,
    SUGENO,
    TABLE,
    TSUKAMOTO,
    TYPE2,
    WTAVER,
    Codes,
    body,
    input_value,
    output_block,
)
from fuzzyctl.fuzzy._mamdani import mamdani_outputs
from fuzzyctl.fuzzy._membership import MIN, combine, inverse_at
from fuzzyctl.fuzzy._overlaps import from_bands
from fuzzyctl.fuzzy._table import infer_table
from fuzzyctl.fuzzy.interval._kernel import infer_type2
from fuzzyctl.fuzzy.packing import has_closed_form

#: `infer`, or what `inference_for` gives.
Inference = Callable[[Array, Array, Array, Array], None]


@inlined
def _affine(p: Array, at: int, x: Array, n: int) -> float:
    value = p[at + n]
    for i in range(n):
        value += p[at + i] * x[i]
    return value


@inner
def _sugeno_output(p: Array, at: int, how: Codes, strengths: Array, x: Array) -> float:
    total = weighted = strength = 0.0
    end = at + 1 + 2 * index(p[at])
    for j in range(at + 1, end, 2):
        strength = combine(how.aggregation, strength, strengths[index(p[j])])
        if strength > 0.0 and (j + 2 == end or p[j + 3] != p[j + 1]):  # the last rule with this conclusion
            total += strength
            weighted += strength * _affine(p, index(p[j + 1]), x, index(p[N_INPUTS]))
            strength = 0.0
    if total == 0.0:
        return math.nan
    return weighted / total if how.defuzzifier == WTAVER else weighted


@inner
def _tsukamoto_output(p: Array, at: int, how: Codes, strengths: Array) -> float:
    total = weighted = 0.0
    for j in range(at + 1, at + 1 + 2 * index(p[at]), 2):
        strength = strengths[index(p[j])]
        if strength > 0.0:
            total += strength
            weighted += strength * inverse_at(p, index(p[j + 1]), strength)
    if total == 0.0:
        return math.nan
    return weighted / total if how.defuzzifier == WTAVER else weighted


@inlined
def _fired(p: Array, x: Array, work: Array) -> int:
    """Write the strengths of the rules, and after them the inputs as the system takes them. Returns where those are."""
    n_rules = index(p[N_RULES])
    fire(p, x, work[:n_rules], work[n_rules:])
    for i in range(index(p[N_INPUTS])):
        work[n_rules + i] = input_value(p, x, i)
    return n_rules


@inner
def infer_sugeno(p: Array, x: Array, out: Array, work: Array) -> None:
    """Any Takagi-Sugeno system on the general path."""
    n_rules = _fired(p, x, work)
    for o in range(index(p[N_OUTPUTS])):
        how, at = output_block(p, o)
        out[o] = _sugeno_output(p, at, how, work[:n_rules], work[n_rules:])


@inner
def infer_rule_by_rule(p: Array, x: Array, out: Array, work: Array) -> None:
    """A Tsukamoto system, or a Mamdani one with bands for every output."""
    n_rules = _fired(p, x, work)
    for o in range(index(p[N_OUTPUTS])):
        how, at = output_block(p, o)
        if p[PATH] == TSUKAMOTO:
            out[o] = _tsukamoto_output(p, at, how, work[:n_rules])
        else:
            out[o] = from_bands(p, at, work[:n_rules], work[n_rules:])


@inlined
def _gaussian(p: Array, x: Array, out: Array, work: Array, n: int, n_outputs: int) -> None:
    """Gaussian premises, normalised in the log domain so that a distant input never gives 0 / 0."""
    n_rules = index(p[N_RULES])
    use_min = p[AND] == MIN
    start = RANGES + 2 * (n + n_outputs)
    stride = 1 + 2 * n + n_outputs * (n + 1)
    for i in range(n):
        work[i] = input_value(p, x, i)
    best = -math.inf
    for r in range(n_rules):
        at = start + r * stride
        distance = 0.0
        for i in range(n):
            z = min(abs(work[i] - p[at + 1 + i]) * p[at + 1 + n + i], 1e150)
            distance = max(distance, z * z) if use_min else distance + z * z
        work[n + r] = p[at] - 0.5 * distance
        best = max(best, work[n + r])
    total = 0.0
    for o in range(n_outputs):
        out[o] = 0.0
    for r in range(n_rules):
        if work[n + r] - best > -40.0:  # Weaker rules are below rounding error.
            strength = math.exp(work[n + r] - best)
            total += strength
            for o in range(n_outputs):
                out[o] += strength * _affine(p, start + r * stride + 1 + 2 * n + o * (n + 1), work, n)
    for o in range(n_outputs):
        out[o] /= total


@inner
def infer_gaussian(p: Array, x: Array, out: Array, work: Array) -> None:
    """The commonest sizes are passed as constants, so that the compiler unrolls their loops."""
    n = index(p[N_INPUTS])
    m = index(p[N_OUTPUTS])
    if n == 3 and m == 1:
        _gaussian(p, x, out, work, 3, 1)
    elif n == 3 and m == 2:
        _gaussian(p, x, out, work, 3, 2)
    else:
        _gaussian(p, x, out, work, n, m)


@inlined
def infer_mamdani(p: Array, x: Array, out: Array, work: Array) -> None:
    """Any Mamdani system on the general path."""
    n_rules = index(p[N_RULES])
    fire(p, x, work[:n_rules], work[n_rules:])
    mamdani_outputs(p, work[:n_rules], out, work[n_rules:])


@inlined
def infer_closed_form(p: Array, x: Array, out: Array, work: Array) -> None:
    """`infer` for a system that `has_closed_form`. It compiles in a fraction of the time."""
    if p[PATH] == TABLE:
        infer_table(p, x, out, work)
    elif p[PATH] == GAUSSIAN:
        infer_gaussian(p, x, out, work)
    elif p[PATH] == SUGENO:
        infer_sugeno(p, x, out, work)
    else:
        infer_rule_by_rule(p, x, out, work)


@inlined
def infer(p: Array, x: Array, out: Array, work: Array) -> None:
    """Evaluate the packed system `p` at `x`, into `out`. An output for which no rule fires is NaN.

    For use inside kernels: `p` is a system's `packed`, `work` has `work_size` elements, and `x` is finite.
    """
    if p[PATH] == MAMDANI:
        infer_mamdani(p, x, out, work)
    elif p[PATH] == TYPE2:
        infer_type2(p, x, out, work)
    else:
        infer_closed_form(p, x, out, work)


_BY_PATH = {TABLE: infer_table, GAUSSIAN: infer_gaussian, SUGENO: infer_sugeno, TYPE2: infer_type2}


def inference_for(p: Array) -> Inference:
    """The part of `infer` that a packed system needs, so that it does not wait for the others to compile."""
    return _BY_PATH.get(int(p[PATH])) or (infer_rule_by_rule if has_closed_form(p) else infer_mamdani)


@inlined
def midpoint(p: Array, output: int) -> float:
    """What stands in for an output where no rule fires: its default, or else the middle of its range."""
    at = RANGES + 2 * (index(p[N_INPUTS]) + output)
    return 0.5 * (p[at] + p[at + 1])


@inlined
def infer_tree(inference: Inference, p: Array, x: Array, out: Array, work: Array) -> bool:
    """As `infer`, for a `FuzzyTree` whose parts `inference` evaluates.

    Where no rule of a part fires, its `midpoint` stands in. Returns whether that happened.
    """
    at = body(p)
    n_slots = index(p[at])
    n_parts = index(p[at + 1])
    results = at + 2
    slot = index(p[N_INPUTS])
    for i in range(slot):
        work[i] = x[i]
    has_missing = False
    at = results + index(p[N_OUTPUTS])
    for _ in range(n_parts):
        wires = at + 1 + index(p[at])
        part = p[at + 1 : wires]
        n_inputs = index(part[N_INPUTS])
        n_outputs = index(part[N_OUTPUTS])
        for i in range(n_inputs):
            work[n_slots + i] = work[index(p[wires + i])]
        inference(part, work[n_slots : n_slots + n_inputs], work[slot : slot + n_outputs], work[n_slots + n_inputs :])
        for o in range(n_outputs):
            if math.isnan(work[slot + o]):
                work[slot + o] = midpoint(part, o)
                has_missing = True
        slot += n_outputs
        at = wires + n_inputs
    for o in range(index(p[N_OUTPUTS])):
        out[o] = work[index(p[results + o])]
    return has_missing

"""The states' errors as a zonotope: the sum of some vectors, each times a number in [-1, 1].

Many such vectors fit into a frame of a few, which both keeps a long run's symbols few and gives an invariant set.
"""

from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._jit import Array, Indices, in_any_order, inner
from fuzzyctl.analysis.proof._forms import (
    KINKS_KEPT,
    N_FIXED,
    N_KINKS,
    N_POOLED,
    N_SYMBOLS,
    OUTWARD,
    ROUNDING,
    Forms,
    lengthen,
    set_radius,
    spread,
    term,
)
from fuzzyctl.analysis.proof._kinks import forget_kink, kink_place, latest_kinks

_MOST_DIRECTIONS = 12
_NEGLIGIBLE = 1e-140  # Its square is still a number.
_LEFT_IN_POOLING = 1e-3  # of a state's error
_LEFT_IN_SET = 0.02  # likewise
_WIDENING = 1.7
_SMALL_NEW = 0.003  # of a state's error: what is pooled of the errors since the last time,
_SMALL_OLD = 0.0003  # and of earlier ones, which would grow if they were pooled again and again
_RAISE = 1.5  # of both, until few enough are kept


class Zonotope(NamedTuple):
    """Room for some vectors, as `columns`.

    Attributes
    ----------
    sizes, slacks : for each state, the sum of the sizes in its row; and a further error of its own
    weights : for each column, a number that an operation needs
    """

    columns: Array
    sizes: Array
    slacks: Array
    weights: Array

    @classmethod
    def zeros(cls, n_states: int, max_symbols: int) -> Self:
        sizes, slacks = np.zeros((2, n_states))
        return cls(np.empty((n_states, max_symbols + 1)), sizes, slacks, np.zeros(max_symbols + 1))


class Frame(NamedTuple):
    """A zonotope of a few `directions` times their `widths`, and a box. `scales` make the states alike in size."""

    directions: Array
    widths: Array
    box: Array
    scales: Array

    @classmethod
    def zeros(cls, n_states: int) -> Self:
        return cls(np.zeros((_MOST_DIRECTIONS, n_states)), np.zeros(_MOST_DIRECTIONS), *np.zeros((2, n_states)))


@in_any_order
def _row_size(z: Zonotope, i: int, m: int) -> float:
    total = 0.0
    for j in range(m):
        total += abs(z.columns[i, j])
    return total


@in_any_order
def _far_corner(z: Zonotope, i: int, m: int) -> float:
    """Row i of the sum of the columns, each with the sign of its weight."""
    total = 0.0
    for j in range(m):
        total += z.columns[i, j] if z.weights[j] > 0 else -z.columns[i, j]
    return total


@in_any_order
def _project(z: Zonotope, n: int, m: int, frame: Frame, r: int) -> float:
    """How much of direction r each column has, in the weights. Returns the sum of their sizes."""
    square = _NEGLIGIBLE
    for i in range(n):
        square += (frame.directions[r, i] * frame.scales[i]) ** 2
    for j in range(m):
        z.weights[j] = 0.0
    for i in range(n):
        factor = frame.directions[r, i] * frame.scales[i] ** 2 / square
        for j in range(m):
            z.weights[j] += factor * z.columns[i, j]
    total = 0.0
    for j in range(m):
        total += abs(z.weights[j])
    return total * OUTWARD


@inner
def _take_off(z: Zonotope, n: int, m: int, frame: Frame, r: int, most: float) -> float:
    """Take from the columns what lies in direction r, up to a width of `most`. Returns the width that was taken."""
    width = _project(z, n, m, frame, r)
    share = 1.0 if width <= most else most / (width * OUTWARD)
    for i in range(n):
        factor = share * frame.directions[r, i]
        for j in range(m):
            z.columns[i, j] -= factor * z.weights[j]
        z.slacks[i] += ROUNDING * (z.sizes[i] + abs(factor) * width)
        z.sizes[i] = _row_size(z, i, m)
    return min(width, most)


@inner
def _fit(z: Zonotope, n: int, m: int, frame: Frame, left: float) -> None:
    """A frame that holds m columns, with a box of about the share `left`. Each direction points to a far corner."""
    for r in range(_MOST_DIRECTIONS):
        frame.widths[r] = 0.0
        widest = 0
        for i in range(n):
            if z.sizes[i] * frame.scales[i] > z.sizes[widest] * frame.scales[widest]:
                widest = i
        if r >= n or not z.sizes[widest] * frame.scales[widest] > left:
            continue
        for j in range(m):
            z.weights[j] = z.columns[widest, j]
        for _ in range(2):
            for i in range(n):
                frame.directions[r, i] = _far_corner(z, i, m)
            _project(z, n, m, frame, r)
        frame.widths[r] = _take_off(z, n, m, frame, r, np.inf)
    for i in range(n):
        frame.box[i] = (z.sizes[i] + z.slacks[i]) * OUTWARD


@inner
def _add_frame(f: Forms, states: Indices, frame: Frame) -> None:
    """Give the states a new symbol for each direction, and the box as their slack."""
    for r in range(_MOST_DIRECTIONS):
        if frame.widths[r] != 0:
            f.counts[N_SYMBOLS] += 1
            for i, place in enumerate(states):
                lengthen(f, place, f.counts[N_SYMBOLS])
                f.terms[place, f.counts[N_SYMBOLS] - 1] = frame.widths[r] * frame.directions[r, i]
    for i, place in enumerate(states):
        total = spread(f, place, f.lengths[place])
        f.slacks[place] = frame.box[i] + ROUNDING * (total - spread(f, place, f.counts[N_FIXED]))
        f.radii[place] = (total + f.slacks[place]) * OUTWARD


@inner
def _load(z: Zonotope, f: Forms, states: Indices, first: int, scales: Array) -> int:
    """The states' errors, as the columns from `first` on. Returns how many columns there are then."""
    fixed = f.counts[N_FIXED]
    m = first + f.counts[N_SYMBOLS] - fixed
    for i, place in enumerate(states):
        lengthen(f, place, f.counts[N_SYMBOLS])
        for j in range(first, m):
            z.columns[i, j] = f.terms[place, fixed + j - first]
        z.sizes[i] = _row_size(z, i, m)
        z.slacks[i] = f.slacks[place] + ROUNDING * z.sizes[i]
        scales[i] = 1 / (z.sizes[i] + z.slacks[i]) if z.sizes[i] > _NEGLIGIBLE else 0.0
    return m


@inner
def _renumber_kinks(f: Forms, is_kept: Array) -> int:
    """Leave the kinks the errors that are kept, and the others as slack. Returns the work."""
    fixed = f.counts[N_FIXED]
    work = 0
    for kink in latest_kinks(f, KINKS_KEPT):
        d = kink_place(f, kink)
        if f.lengths[d - 1] > fixed and not is_kept[f.lengths[d - 1] - 1 - fixed]:
            forget_kink(f, kink)
        for place in range(d - 1, d + 1):
            kept = min(fixed, f.lengths[place])
            dropped = 0.0
            for j in range(fixed, f.lengths[place]):
                if is_kept[j - fixed]:
                    f.terms[place, kept] = f.terms[place, j]
                    kept += 1
                else:
                    dropped += abs(f.terms[place, j])
            work += 4 * f.lengths[place]
            f.lengths[place] = kept
            f.slacks[place] = (f.slacks[place] + dropped) * OUTWARD
    return work


@inner
def pool_errors(f: Forms, states: Indices, n_kept: int, z: Zonotope, frame: Frame) -> int:
    """Keep at most so many of the states' errors, and put a frame in place of the smaller ones. Returns the work."""
    n = states.size
    fixed = f.counts[N_FIXED]
    m = _load(z, f, states, 0, frame.scales)
    for j in range(m):
        z.weights[j] = 0.0
    for i in range(n):
        for j in range(m):
            z.weights[j] = max(z.weights[j], abs(z.columns[i, j]) * frame.scales[i])
    n_old = f.counts[N_POOLED] - fixed
    least = 1 / _RAISE
    n_large = n_kept + 1
    while n_large > n_kept:
        least *= _RAISE
        n_large = 0
        for j in range(m):
            n_large += z.weights[j] > least * (_SMALL_OLD if j < n_old else _SMALL_NEW)

    pooled = 0
    kept = fixed
    n_causes = f.causes.shape[1]
    summed = len(f.causes) - 1  # The last row serves for the causes of the pooled errors.
    for cause in range(n_causes):
        f.causes[summed, cause] = 0.0
    weight = _NEGLIGIBLE
    for j in range(m):
        is_kept = z.weights[j] > least * (_SMALL_OLD if j < n_old else _SMALL_NEW)
        weight += 0.0 if is_kept else z.weights[j]
        for i, place in enumerate(states):
            if is_kept:
                f.terms[place, kept] = z.columns[i, j]
            else:
                z.columns[i, pooled] = z.columns[i, j]
        for cause in range(n_causes):
            if is_kept:
                f.causes[kept, cause] = f.causes[fixed + j, cause]
            else:
                f.causes[summed, cause] += z.weights[j] * f.causes[fixed + j, cause]
        z.weights[j] = is_kept
        kept += is_kept
        pooled += not is_kept

    work = _renumber_kinks(f, z.weights)
    for i, place in enumerate(states):
        f.lengths[place] = kept
        z.sizes[i] = _row_size(z, i, pooled)
    f.counts[N_SYMBOLS] = kept
    _fit(z, n, pooled, frame, _LEFT_IN_POOLING)
    _add_frame(f, states, frame)
    f.counts[N_POOLED] = f.counts[N_SYMBOLS]
    for symbol in range(kept, f.counts[N_SYMBOLS]):
        for cause in range(n_causes):
            f.causes[symbol, cause] = f.causes[summed, cause] / weight
    return work + n * (8 * m + 10 * pooled * (f.counts[N_SYMBOLS] - kept))


@inner
def _load_distances(z: Zonotope, f: Forms, states: Indices, middles: Array, scales: Array) -> int:
    """How far the states are from some `middles`, each of which has a centre and a term for each fixed symbol."""
    for i, place in enumerate(states):
        z.columns[i, 0] = f.centres[place] - middles[i, 0]
        for j in range(f.counts[N_FIXED]):
            z.columns[i, 1 + j] = term(f, place, j) - middles[i, 1 + j]
    return _load(z, f, states, 1 + f.counts[N_FIXED], scales)


@inner
def surround(f: Forms, states: Indices, middles: Array, z: Zonotope, frame: Frame) -> None:
    """Move the `middles` to the states, with a frame that holds those, and as much drift as they have just had."""
    m = _load_distances(z, f, states, middles, frame.scales)
    for i, place in enumerate(states):
        middles[i, 0] = f.centres[place]
        for j in range(f.counts[N_FIXED]):
            middles[i, 1 + j] = term(f, place, j)
    _fit(z, states.size, m, frame, _LEFT_IN_SET)
    for r in range(_MOST_DIRECTIONS):
        frame.widths[r] *= _WIDENING
    for i in range(states.size):
        frame.box[i] = _WIDENING * frame.box[i] + (_LEFT_IN_SET / frame.scales[i] if frame.scales[i] else 0.0)


@inner
def fill(f: Forms, states: Indices, middles: Array, frame: Frame) -> None:
    """Let the states be anywhere in a frame around their middles."""
    f.counts[N_SYMBOLS] = f.counts[N_POOLED] = f.counts[N_FIXED]
    f.counts[N_KINKS] = 0
    for i, place in enumerate(states):
        f.centres[place] = middles[i, 0]
        f.lengths[place] = f.counts[N_FIXED]
        for j in range(f.counts[N_FIXED]):
            f.terms[place, j] = middles[i, 1 + j]
    _add_frame(f, states, frame)
    for place in states:
        set_radius(f, place, f.radii[place])


@inner
def lies_within(f: Forms, states: Indices, middles: Array, frame: Frame, z: Zonotope, scratch: Array) -> bool:
    """Whether the states are sure to lie in a frame around their middles."""
    m = _load_distances(z, f, states, middles, scratch)
    for r in range(_MOST_DIRECTIONS):
        if frame.widths[r] > 0:
            _take_off(z, states.size, m, frame, r, frame.widths[r])
    found = True
    for i in range(states.size):
        found &= (z.sizes[i] + z.slacks[i]) * OUTWARD <= frame.box[i]
    return found

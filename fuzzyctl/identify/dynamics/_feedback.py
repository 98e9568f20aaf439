"""Notice that a log is of a closed loop, and find what moved that loop from outside."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.identify.dynamics.recordings import MIN_ROWS, Recording, Recordings
from fuzzyctl.identify.dynamics.residuals import filtered, lagged, noise_order, unexplained, whitening_filter

_MEMORY = 6  # past samples from which a controller's command is predicted
_LONG_MEMORY = 60  # for a second test
_ROWS_PER_AGE = 12
_MOST_AGES = 120  # over all inputs
_ROWS = 20_000  # that the tests read
_SIGNIFICANT = 4.0  # the squared score for each regressor, where chance gives 1
_EXPLAINED = 0.05  # the least share of the input's surprises that the output must explain
_SCRIPTED = 0.02  # An input whose own past leaves no more of its changes than this follows a script.
_EXCITED = 0.15  # the least share of the output's variance that must come from outside the loop
_WHITE = 0.1  # of a signal's variance: the most that its own past explains
_SMOOTH = 0.3  # likewise, the least
_ROUNDING = 1e-6
_SPIKE = 8.0  # times the usual size: a step of the set-point, which rounding in the log cannot feign
_SPACING = 1.35  # between the ages of instruments


def _regressors(part: Recording, *tables: Array, memory: int = _MEMORY) -> Array:
    """The inputs' past over some `memory`, and the present and recent past of some other signals."""
    past = [lagged(part.u, range(1, memory + 1), memory), *(lagged(t, range(_MEMORY + 1), memory) for t in tables)]
    table = np.hstack(past)
    return np.column_stack([table - table.mean(axis=0), np.ones(len(table))])


def _is_foretold(u: Array, own: Array, outputs: Array, least: float) -> bool:
    """Granger's test, with a variance that bears the rare large surprises of an input that steps."""
    surprises = unexplained(own, u)
    news, sizes, _ = np.linalg.svd(unexplained(own, outputs), full_matrices=False)
    news = news[:, sizes > 1e-7 * np.sqrt(len(own))]
    if not news.size or surprises.std() <= least:
        return False
    scores = news * surprises[:, None]
    score = len(scores) - np.sum(unexplained(scores, np.ones(len(scores))) ** 2)
    explained = np.sum(scores.sum(axis=0) ** 2) / (surprises @ surprises)
    return bool(score > _SIGNIFICANT * news.shape[1] and explained > _EXPLAINED)


def _foreseeable(signal: Array) -> float:
    """The share of its variance that a signal's own past explains, beyond chance."""
    centred = signal - signal.mean()
    left = unexplained(lagged(centred[:, None], range(1, _MEMORY + 1), _MEMORY), centred[_MEMORY:])
    return float(1 - left @ left / (len(left) - _MEMORY) / (centred.var() + 1e-300))


def _is_white_into_lags(part: Recording) -> bool:
    """Whether the inputs are noise and the outputs are smooth. A controller would pass some of that smoothness on."""
    return all(_foreseeable(u) < _WHITE for u in part.u.T) and all(_foreseeable(y) > _SMOOTH for y in part.y.T)


def _follows_output(part: Recording, memory: int) -> bool:
    """In all rows, or in those away from the input's largest jumps, which a set-point may cause."""
    is_held = np.mean(np.diff(part.u, axis=0) == 0) > 0.5
    # Such inputs are no controller's answer to this very sample. If it shows them, the plant has a direct term.
    youngest = 1 if is_held or _is_white_into_lags(part) else 0
    outputs = lagged(part.y / (part.y.std(axis=0) + 1e-300), range(youngest, _MEMORY + 1), memory)
    own = _regressors(part, part.r, memory=memory)
    if len(own) < 2 * (own.shape[1] + outputs.shape[1]):
        return False
    for u in part.u.T:
        changes = np.abs(np.diff(u)[memory - 1 :])
        is_calm = changes <= _SPIKE * np.quantile(changes, 0.9)
        for rows in (slice(None), *([] if is_held or is_calm.all() else [is_calm])):
            if _is_foretold(u[memory:][rows], own[rows], outputs[rows], _SCRIPTED * changes[rows].std()):
                return True
    return False


def _is_closed(part: Recording) -> bool:
    """An output remembers old inputs. They foretell an input of narrow band, so a long memory must not do as well."""
    ages = min(len(part.u) // _ROWS_PER_AGE, _MOST_AGES) // part.u.shape[1]
    return all(_follows_output(part, memory) for memory in sorted({_MEMORY, min(max(ages, _MEMORY), _LONG_MEMORY)}))


def outside_moves(part: Recording) -> Array:
    """The changes of the references; with none, the part of each command that the controller's law does not explain."""
    if part.r.size and np.ptp(part.r, axis=0).any():
        return np.diff(part.r, axis=0, prepend=part.r[:1])
    is_known = ~lagged(part.missing, range(_MEMORY + 1), _MEMORY).any(axis=1)  # what the controller read
    moves = np.zeros_like(part.u)
    if is_known.sum() > MIN_ROWS // 2:
        moves[_MEMORY:][is_known] = unexplained(_regressors(part, part.y)[is_known], part.u[_MEMORY:][is_known])
    return moves


def instruments(moves: Array, skipped: int) -> Array:
    """Orthonormal rows that span the slower and slower effects of some moves, less the first `skipped` samples."""
    n = len(moves)
    ages = np.unique(np.rint(_SPACING ** np.arange(np.log(max(n / 6, 4)) / np.log(_SPACING))).astype(int))
    sums = np.vstack([np.zeros((ages[-1], moves.shape[1])), np.cumsum(moves, axis=0)])
    table = np.hstack([sums[ages[-1] - age :][:n] for age in ages])[skipped:]
    basis, sizes, _ = np.linalg.svd(table - table.mean(axis=0), full_matrices=False)
    return np.ascontiguousarray(basis[:, sizes > 1e-9 * sizes[0]].T)


def from_outside(part: Recording, values: Array) -> Array:
    """For each column of some signals over a recording, the sum of squares that moves from outside explain."""
    return np.sum((instruments(outside_moves(part), 0) @ values) ** 2, axis=0)


def _is_excited(part: Recording) -> bool:
    """Whether moves from outside explain part of every output, and more than chance would."""
    moves = outside_moves(part)
    order = noise_order(len(part.y)) // 3 + 1
    if moves.std() < _ROUNDING * np.diff(part.u, axis=0).std():
        return False
    if np.abs(moves).max() > _SPIKE * np.quantile(np.abs(moves), 0.9):
        return True
    basis = instruments(moves, order)
    for y in (part.y - part.y.mean(axis=0)).T:
        white = filtered(y[None], whitening_filter([y], order))[0]
        if not len(basis) or np.mean((basis @ white) ** 2) < _SIGNIFICANT / 2 * white.var():
            return False
        if np.sum((basis @ y[order:]) ** 2) < _EXCITED * (y @ y):
            return False
    return True


@dataclass(frozen=True)
class Feedback:
    """What the log shows of a controller. A loop that is not `excited` from outside cannot identify its plant."""

    present: bool = False
    excited: bool = True
    has_reference: bool = False

    @classmethod
    def of(cls, recordings: Recordings) -> Self:
        """From the first rows of each recording. One that is in open loop excites the plant."""
        parts = [part.cut(0, max(_ROWS // len(recordings.parts), 2000)) for part in recordings.parts]
        closed = [_is_closed(part) for part in parts]
        has_reference = any(np.ptp(part.r, axis=0).any() for part in recordings.parts)
        excited = has_reference or not all(closed) or any(_is_excited(part) for part in parts)
        return cls(any(closed), excited, has_reference)

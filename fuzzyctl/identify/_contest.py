"""Several evolving learners on one stream. The one that has predicted best, given the noise, leads.

`settings` has a row for each candidate, and candidate c owns `memory[starts[c] : starts[c + 1]]`. `scores` has a row
for each too: whether it leads, its evidence against the leader, and the variance of its recent errors on each output.
All start as zeros, and the first candidate then leads.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fuzzyctl._jit import Array, compiled, inner
from fuzzyctl.identify.evolving import SEEN, learn, local_model, spread_of

LEADS, EVIDENCE, NOISE = range(3)

_PROOF = 10.0  # The log-likelihood ratio at which the lead changes.
_FREEDOM = 6.0  # Errors are taken as Student's t with these degrees of freedom, so that no single one decides.
_WINDOW = 30.0  # samples over which the noise is estimated
_OUTLIER = 25.0  # A squared error counts towards the noise as at most this many variances.
_ROUNDING = 1e-6  # Errors below this many standard deviations of the target are all alike.
_TINY = 1e-290
_HUGE = 1e290
# To save time on a clean stream, where the leader's variance is below this share of the target's, a candidate with
# this many times that variance sees only one sample in `_REST`.
_CLEAN = 1e-3
_BEHIND = 2.0
_REST = 7.0


@inner
def _is_resting(memory: Array, n: int, scores: Array, c: int, leader: int) -> bool:
    for o in range(scores.shape[1] - NOISE):
        least = scores[leader, NOISE + o]
        if least > _CLEAN * spread_of(memory, n + o) ** 2 or scores[c, NOISE + o] <= _BEHIND * least:
            return False
    return c > 0


@inner
def _weigh(scores: Array, leader: int, o: int, squared: Array, floor: float, seen: float) -> None:
    """Add one output's squared errors to the evidence and the noise. A candidate that rested has a negative one."""
    scale = _FREEDOM * (scores[leader, NOISE + o] + floor)
    for c in range(len(scores)):
        if squared[c] < 0.0:
            continue
        noise = scores[c, NOISE + o]
        if noise > floor:
            scores[c, NOISE + o] += (min(squared[c], _OUTLIER * noise) - noise) / min(seen, _WINDOW)
        else:
            scores[c, NOISE + o] = squared[c] / min(seen, _WINDOW)
        if c != leader and seen > 1.0:
            ratio = min(max((scale + squared[leader]) / (scale + squared[c]), _TINY), _HUGE)
            scores[c, EVIDENCE] += 0.5 * (_FREEDOM + 1.0) * math.log(ratio)


@inner
def _elect(scores: Array, leader: int) -> int:
    """Page's cumulative-sum test of each candidate against the leader. Returns the next leader."""
    best = leader
    for c in range(len(scores)):
        scores[c, EVIDENCE] = max(scores[c, EVIDENCE], 0.0)
        if scores[c, EVIDENCE] > max(_PROOF, scores[best, EVIDENCE]):
            best = c
    if best != leader:
        scores[leader, LEADS] = 0.0
        scores[best, LEADS] = 1.0
        for c in range(len(scores)):
            scores[c, EVIDENCE] = 0.0
    return best


@compiled
def stream(
    settings: Array, starts: NDArray[np.int64], memory: Array, scores: Array, x: Array, y: Array, out: Array,
    work: Array,
) -> None:  # fmt: skip
    """Put the leader's prediction for each row into `out`; then, if `y` has rows, score the candidates and learn."""
    n = x.shape[1]
    m = out.shape[1]
    leader = int(np.argmax(scores[:, LEADS]))
    model = np.empty(m * (n + 1))
    squared = np.empty((m, len(scores)))
    for k in range(len(x)):
        seen = memory[SEEN]
        for c in range(len(scores)):
            if c != leader and (not len(y) or (seen % _REST and _is_resting(memory, n, scores, c, leader))):
                for o in range(m):
                    squared[o, c] = -1.0
                continue
            own = memory[starts[c] : starts[c + 1]]
            local_model(settings[c], own, x[k], work, model)
            for o in range(m):
                guess = model[o * (n + 1) + n]
                if c == leader:
                    out[k, o] = guess
                if len(y):
                    error = (y[k, o] - guess) ** 2
                    squared[o, c] = error if error < _HUGE else _HUGE
            if len(y):
                learn(settings[c], own, x[k], y[k], work)
        if len(y) and seen and len(scores) > 1:
            for o in range(m):
                _weigh(scores, leader, o, squared[o], (_ROUNDING * spread_of(memory, n + o)) ** 2 + _TINY, seen)
            leader = _elect(scores, leader)

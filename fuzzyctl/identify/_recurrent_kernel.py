"""One step of a recurrent fuzzy system, and its gradient through time by real-time recurrent learning.

A packed system is: variables, depth of the history, terms; (centre, log-width) of each term; each term's kind
(0 Gaussian, 1 rising, -1 falling); the number of computed variables; and for each of those, in an order in which
they can be computed, its index, its number of rules, and each rule as (concluded term, premises, then (variable,
delay, term) of each). `history[delay * variables + variable]` holds the values.
"""

import math

import numpy as np

from fuzzyctl._jit import Array, compiled, index, inlined, inner

VARIABLES, DEPTH, TERMS, THETA = range(4)


@inlined
def _log_degree(p: Array, term: int, value: float) -> tuple[float, float, float]:
    """The log-membership, its slope in z, and z = (value - centre) / width."""
    z = min(max((value - p[THETA + 2 * term]) * math.exp(-p[THETA + 2 * term + 1]), -1e100), 1e100)
    kind = p[THETA + 2 * index(p[TERMS]) + term]
    if kind == 0.0:
        return -0.5 * z * z, -z, z
    log_mu = min(kind * z, 0.0) - math.log1p(math.exp(-abs(z)))
    return log_mu, -kind * math.expm1(log_mu), z


@inner
def advance(p: Array, history: Array, sensitivities: Array, weights: Array) -> None:
    """Compute the variables at delay 0. If `sensitivities` is not empty, it gets their derivatives in the parameters.

    A rule's weight is the area of its scaled consequent, strength * width, and the result is the mean of the
    consequents' centres under those weights.
    """
    n_variables = index(p[VARIABLES])
    size = 2 * index(p[TERMS])
    at = THETA + 3 * index(p[TERMS]) + 1
    for _ in range(index(p[at - 1])):
        target = index(p[at])
        n_rules = index(p[at + 1])
        first = at + 2
        at = first
        top = -math.inf
        for r in range(n_rules):
            weights[r] = p[THETA + 2 * index(p[at]) + 1]
            for q in range(at + 2, at + 2 + 3 * index(p[at + 1]), 3):
                weights[r] += _log_degree(p, index(p[q + 2]), history[index(p[q + 1]) * n_variables + index(p[q])])[0]
            top = max(top, weights[r])
            at = at + 2 + 3 * index(p[at + 1])
        at = first
        total = 0.0
        value = 0.0
        for r in range(n_rules):
            weights[r] = math.exp(weights[r] - top)
            total += weights[r]
            value += weights[r] * p[THETA + 2 * index(p[at])]
            at += 2 + 3 * index(p[at + 1])
        history[target] = value = value / total
        if sensitivities.size == 0:
            continue
        own = sensitivities[target * size : (target + 1) * size]
        for j in range(size):
            own[j] = 0.0
        at = first
        for r in range(n_rules):
            concluded = index(p[at])
            pull = weights[r] / total * (p[THETA + 2 * concluded] - value)
            own[2 * concluded] += weights[r] / total
            own[2 * concluded + 1] += pull
            for q in range(at + 2, at + 2 + 3 * index(p[at + 1]), 3):
                source = index(p[q + 1]) * n_variables + index(p[q])
                term = index(p[q + 2])
                _, slope, z = _log_degree(p, term, history[source])
                per_value = pull * slope * math.exp(-p[THETA + 2 * term + 1])
                own[2 * term] -= per_value
                own[2 * term + 1] -= pull * slope * z
                for j in range(size):
                    own[j] += per_value * sensitivities[source * size + j]
            at += 2 + 3 * index(p[at + 1])


@inlined
def age(values: Array, width: int) -> None:
    """Move every row of a flat history one step into the past."""
    for j in range(values.size - 1, width - 1, -1):
        values[j] = values[j - width]


@compiled
def roll(p: Array, data: Array, known: Array, horizon: int, out: Array, jacobian: Array) -> None:
    """Run over the rows of `data`, (samples, variables), whose first `depth` rows start the history.

    `known` is 2 for an input, 1 for a measured variable and 0 for an inner one. Every `horizon` steps the measured
    variables are set back to the data. `jacobian` is (samples, variables * parameters), or empty.
    """
    n = index(p[VARIABLES])
    depth = index(p[DEPTH])
    size = 2 * index(p[TERMS])
    history = np.zeros((depth + 1) * n)
    weights = np.empty(p.size)
    sensitivities = np.zeros(history.size * size if jacobian.size else 0)
    for t in range(len(data)):
        age(history, n)
        age(sensitivities, n * size)
        for v in range(n):
            history[v] = data[t, v]
            if known[v] == 1 and t > depth and (t - depth) % horizon == 0:
                for delay in range(1, depth + 1):
                    history[delay * n + v] = data[t - delay, v]
                    for j in range(size if sensitivities.size else 0):
                        sensitivities[(delay * n + v) * size + j] = 0.0
        if t >= depth:
            advance(p, history, sensitivities, weights)
        for v in range(n):
            out[t, v] = history[v]
        for j in range(n * size if sensitivities.size else 0):
            jacobian[t, j] = sensitivities[j]

"""Fit Gaussian rules to a record by their simulation error. All signals are standardised.

The rules give the change of each output. They read the regressors of `_narx_model`, divided by their spreads.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np

from fuzzyctl._jit import Array, Indices, compiled
from fuzzyctl.identify._levenberg_marquardt import Damping, Quadratic, levenberg_marquardt
from fuzzyctl.identify.dynamics._narx_model import regressors

_ROWS = 2048  # of the Jacobian at a time
_DAMPING = Damping(first=1e-3, up=6, down=10, tries=10)
_EXACT = 1e-22  # a mean square error
_UNDAMPED = 1e-5
_CONVERGED = 2e-3  # the fall of the cost, in an undamped step, at which the search ends
_STALLED = 1e-4  # likewise, in any step


@compiled
def _simulate(
    u: Array, y: Array, order: int, lag: int, scale: Array, premise: Array, sets: Array, rows: Array, bounds: Array,
    first: int, horizon: int, run: Array, sensitivities: Array, start: int, errors: Array, jacobian: Array,
) -> None:  # fmt: skip
    """Continue a run from sample `start`. Every `horizon` samples after `first`, it is set back to the data.

    `run` holds the outputs so far, and `sensitivities` the derivatives of the last `order` of them in the parameters:
    `rows` (rules, outputs, regressors + 1) and then `sets` (2, rules, premises). `jacobian` may be empty.
    """
    (n_rules, ny, width) = rows.shape
    n_premises = premise.size
    size = sensitivities.shape[2]
    phi = np.ones(width)
    shares = np.empty(n_rules)
    local = np.empty(n_rules)
    pull = np.empty(width)
    per_width = np.exp(-sets[1])
    z = np.empty((n_rules, n_premises))
    restart = start + (first - start) % horizon
    for k in range(start, start + len(errors)):
        if k == restart:
            restart += horizon
            for j in range(1, order + 1):
                for c in range(ny):
                    run[k - j, c] = y[k - j, c]
            sensitivities.fill(0.0)
        regressors(run, k, u, k - lag, order, phi)
        for j in range(width - 1):
            phi[j] *= scale[j]
        top = -math.inf
        total = 0.0
        for r in range(n_rules):
            shares[r] = 0.0
            for i in range(n_premises):
                z[r, i] = (phi[premise[i]] - sets[0, r, i]) * per_width[r, i]
                shares[r] -= 0.5 * z[r, i] ** 2
            top = max(top, shares[r])
        for r in range(n_rules):
            shares[r] = math.exp(shares[r] - top)
            total += shares[r]
        for r in range(n_rules):
            shares[r] /= total
        for c in range(ny):
            unit = 1.0 / scale[width - 1 + c]
            change = 0.0
            for r in range(n_rules):
                local[r] = 0.0
                for j in range(width):
                    local[r] += rows[r, c, j] * phi[j] * unit
                change += shares[r] * local[r]
            free = run[k - 1, c] + change
            run[k, c] = min(max(free, bounds[c, 0]), bounds[c, 1]) if math.isfinite(free) else bounds[c, 1]
            errors[k - start, c] = run[k, c] - y[k, c]
            if jacobian.size == 0:
                continue
            own = jacobian[k - start, c]
            own.fill(0.0)
            if run[k, c] != free:
                continue
            pull.fill(0.0)
            for r in range(n_rules):
                for j in range(width):
                    own[(r * ny + c) * width + j] = shares[r] * phi[j] * unit
                    pull[j] += shares[r] * rows[r, c, j] * unit
                for i in range(n_premises):
                    push = shares[r] * (local[r] - change) * z[r, i]
                    at = rows.size + r * n_premises + i
                    own[at] = push * per_width[r, i]
                    own[at + n_rules * n_premises] = push * z[r, i]
                    pull[premise[i]] -= push * per_width[r, i]
            for other in range(ny):
                for j in range(1, order + 1):  # y(k - j) is in the change before it and the one after it.
                    at = other * order
                    weight = pull[at + j] * scale[at + j] if j < order else 0.0
                    weight += pull[at] * scale[at] + (other == c) if j == 1 else -pull[at + j - 1] * scale[at + j - 1]
                    past = sensitivities[(k - j) % order, other]
                    for q in range(size):
                        own[q] += weight * past[q]
        for c in range(ny if jacobian.size else 0):
            newest = sensitivities[k % order, c]
            own = jacobian[k - start, c]
            for q in range(size):
                newest[q] = own[q]


@dataclass(frozen=True, eq=False)
class StandardRecord:
    """Standardised signals, the pieces of them that are simulated as (first, end), and the outputs' bounds.

    The rows in `missing` are simulated, but count in no error.
    """

    u: Array
    y: Array
    pieces: list[tuple[int, int]]
    bounds: Array
    missing: Indices = field(default_factory=lambda: np.zeros(0, np.int64))

    def table(self, order: int, lag: int, samples: Array) -> tuple[Array, Array]:
        """The regressors and the change of the outputs, at some samples."""
        past = self.y[samples[:, None] - 1 - np.arange(order)]
        past[:, 1:] = past[:, :-1] - past[:, 1:]
        inputs = self.u[np.maximum(samples[:, None] - lag - np.arange(order), 0)]
        phi = np.hstack([part.transpose(0, 2, 1).reshape(len(samples), -1) for part in (past, inputs)])
        return phi, self.y[samples] - self.y[samples - 1]

    @cached_property
    def scratch(self) -> Array:
        """Room for a run. On a long record, getting it afresh would cost more than the run."""
        return np.empty_like(self.y)

    @cached_property
    def samples(self) -> Array:
        """The indices in the pieces."""
        return np.concatenate([np.arange(*piece) for piece in self.pieces])


@dataclass(frozen=True, eq=False)
class NARXParameters:
    """A model in training. `scale` is 1 / the spread of each regressor, and then of each output's change."""

    order: int
    lag: int
    scale: Array
    premise: Array
    sets: Array
    rows: Array

    @classmethod
    def linear(cls, record: StandardRecord, order: int, lag: int, samples: Array) -> "NARXParameters":
        """ARX by least squares."""
        phi, change = record.table(order, lag, samples)
        scale = 1 / np.maximum(np.hstack([phi, change]).std(axis=0), 1e-9)
        z = np.column_stack([phi * scale[: phi.shape[1]], np.ones(len(phi))])
        rows = np.linalg.lstsq(z, change * scale[phi.shape[1] :], rcond=1e-9)[0].T
        return cls(order, lag, scale, np.zeros(0, np.int64), np.zeros((2, 1, 0)), np.array([rows], order="C"))

    @property
    def vector(self) -> Array:
        """The parameters."""
        return np.append(self.rows, self.sets)

    def at(self, vector: Array) -> "NARXParameters":
        """With other parameters."""
        sets = vector[self.rows.size :].reshape(self.sets.shape).copy()
        sets[1] = np.clip(sets[1], -4, 4)
        return replace(self, rows=vector[: self.rows.size].reshape(self.rows.shape), sets=sets)

    def normal_equations(
        self, record: StandardRecord, horizon: int, counted: Array, with_jacobian: bool = False
    ) -> tuple[float, Array, Array]:
        """The mean squared error over the counted samples and, `with_jacobian`, J'J and J'e per sample."""
        size = self.vector.size * with_jacobian
        ny = record.y.shape[1]
        total = 0.0
        hessian = np.zeros((size, size))
        gradient = np.zeros(size)
        n = 0
        run = record.scratch
        memory = np.zeros((self.order, ny, size))
        model = record.u, record.y, self.order, self.lag, self.scale, self.premise, self.sets, self.rows, record.bounds
        for first, end in record.pieces:
            for start in range(first, end, _ROWS) if counted[first:end].any() else ():
                keep = counted[start : min(start + _ROWS, end)]
                errors = np.empty((keep.size, ny))
                jacobian = np.empty((keep.size, ny, size))
                _simulate(*model, first, horizon, run, memory, start, errors, jacobian)
                kept = errors[keep].ravel()
                total = total + float(kept @ kept)
                n = n + kept.size
                if with_jacobian:
                    rows = (jacobian if keep.all() else jacobian[keep]).reshape(kept.size, size)
                    hessian += rows.T @ rows
                    gradient += kept @ rows
        return total / n, hessian / n, gradient / n

    def refined(
        self, record: StandardRecord, counted: Array, horizon: int, ridge: float, steps: int
    ) -> "NARXParameters":
        """Levenberg-Marquardt on log(error) plus `ridge` times how far the rules differ, and the sets have moved."""
        n_rules = len(self.rows)
        each = self.rows[0].size
        penalty = np.eye(self.vector.size)
        penalty[: self.rows.size, : self.rows.size] -= np.kron(np.full((n_rules, n_rules), 1 / n_rules), np.eye(each))
        penalty *= ridge
        home = np.append(np.zeros(self.rows.size), self.sets)

        def cost(model: NARXParameters, error: float) -> float:
            offset = model.vector - home
            return math.log(error + _EXACT) + float(offset @ penalty @ offset)

        def linearised(model: NARXParameters, damping: float) -> Quadratic:
            error, hessian, gradient = model.normal_equations(record, horizon, counted, True)
            hessian = hessian / (error + _EXACT) + penalty
            gradient = gradient / (error + _EXACT) + penalty @ (model.vector - home)
            scale = np.sqrt(np.diag(hessian) + 1e-9 * np.diag(hessian).mean() + 1e-300)
            return Quadratic(cost(model, error), hessian, gradient, scale)

        def moved(model: NARXParameters, step: Array) -> tuple[NARXParameters, float]:
            trial = model.at(model.vector + step)
            return trial, cost(trial, trial.normal_equations(record, horizon, counted)[0])

        best = self
        for found in islice(levenberg_marquardt(self, linearised, moved, _DAMPING), steps):
            best = found.model
            if found.before - found.after < (_CONVERGED if found.damping < _UNDAMPED else _STALLED):
                break
        return best

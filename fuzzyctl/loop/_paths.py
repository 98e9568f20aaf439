"""Continuous linear plants as paths from an input, each with its own dead time, and their exact sampling."""

import math
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fuzzyctl._jit import Array, Indices
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop.contracts import split_delay

MAX_LINE = 1500  # samples of dead time that a plant holds among its states
_NOT_STABLE = 1e-9  # of the fastest pole: how far to the left of the imaginary axis one may lie
_RANK_TOLERANCE = 1e-9


def reaches(a: Array) -> NDArray[np.bool_]:
    """Which states can act on which. Elsewhere a transition is 0, but computing it leaves rounding errors."""
    paths = np.eye(len(a)) + (a != 0)
    for _ in range(len(a).bit_length()):
        paths = np.sign(paths @ paths)
    return paths > 0


def held(a: Array, b: Array, time: float) -> tuple[Array, Array]:
    """The exact transition of dx/dt = a x + b u over `time`, with u held."""
    from scipy.linalg import expm

    n, m = b.shape
    both = np.zeros((n + m, n + m))
    both[:n, :n] = a * time
    both[:n, n:] = b * time
    both = expm(both)
    return both[:n, :n], both[:n, n:]


def _driven_basis(a: Array, b: Array) -> Array:
    """Orthonormal columns that span the states which some input can move."""
    basis = np.zeros((len(a), 0))
    fresh = b / np.maximum(np.linalg.norm(b, axis=0), np.finfo(float).tiny)
    while fresh.size and basis.shape[1] < len(a):
        for _ in range(2):  # Once leaves rounding errors as large as the tolerance.
            fresh = fresh - basis @ (basis.T @ fresh)
        directions, sizes, _ = np.linalg.svd(fresh, full_matrices=False)
        found = directions[:, sizes > _RANK_TOLERANCE]
        basis = np.hstack([basis, found])
        fresh = a @ found / (np.linalg.norm(a, 2) or 1.0)
    return basis


def without_copies(a: Array, b: Array, c: Array, *, continuous: bool) -> tuple[Array, Array, Array]:
    """A system that was put together from parts, without the copies of a mode that several parts share.

    No input could steer such copies apart, which matters only if they do not die down. Stable systems stay as they are.
    """
    poles = np.linalg.eigvals(a)
    growth = poles.real if continuous else np.abs(poles) - 1
    if not (growth >= -_NOT_STABLE * np.abs(poles).max(initial=0)).any():
        return a, b, c
    driven = _driven_basis(a, b)
    basis = driven @ _driven_basis((driven.T @ a @ driven).T, (c @ driven).T)
    return (basis.T @ a @ basis, basis.T @ b, c @ basis) if basis.shape[1] < len(a) else (a, b, c)


class Paths(NamedTuple):
    """dx/dt = a x + b v and y = c x + d v, where v[p] is the input `sources[p]` as it was `delays[p]` seconds ago."""

    a: Array
    b: Array
    c: Array
    d: Array
    sources: Indices
    delays: Array

    @classmethod
    def of(cls, a: Array, b: Array, c: Array, d: Array, delays: Array) -> Self:
        """For dead times by [output][input]. Outputs that an input reaches equally late share a path."""
        from scipy.linalg import block_diag

        if (delays == delays[0]).all():
            return cls(a, b, c, d, np.arange(b.shape[1]), delays[0])
        links = reaches(a)
        parts = []
        for source, column in enumerate(delays.T):
            for delay in np.unique(column):
                reading, direct = (np.where((column == delay)[:, None], m, 0.0) for m in (c, d[:, [source]]))
                own = (links @ (b[:, source] != 0)) & (reading.any(axis=0) @ links)
                parts.append((a[np.ix_(own, own)], b[own][:, [source]], reading[:, own], direct, source, delay))
        states, drives, readings, directs, sources, times = zip(*parts, strict=True)
        system = without_copies(block_diag(*states), block_diag(*drives), np.hstack(readings), continuous=True)
        return cls(*system, np.hstack(directs), np.array(sources), np.array(times))

    def line_lengths(self, dt: float) -> Indices:
        """For each input, how many of its last values the sampled plant holds."""
        splits = [split_delay(delay, dt) for delay in self.delays.tolist()]
        any_between = self.d.any() or any(late for _, late in splits)
        lengths = np.zeros(self.sources.max() + 1, dtype=np.int64)
        np.maximum.at(lengths, self.sources, np.array([whole for whole, _ in splits]) + any_between)
        if lengths.sum() > MAX_LINE:
            raise FuzzyctlError(f"the dead times differ by over {MAX_LINE} samples in all; use a longer dt.")
        return lengths

    def _column(self, lengths: Indices, source: int, age: int) -> int:
        """Among the sampled states and then the inputs, the place of an input as it was some samples ago."""
        first = len(self.a) + int(lengths[:source].sum())
        return first + age - 1 if age else len(self.a) + int(lengths.sum()) + source

    def _advanced(self, dt: float, time: float) -> Array:
        """The matrix from the sampled states and the inputs to x, at a time within the sample."""
        lengths = self.line_lengths(dt)
        n = len(self.a)
        links = reaches(self.a)
        matrix = np.zeros((n, n + int(lengths.sum()) + lengths.size))
        for path, (source, delay) in enumerate(zip(self.sources.tolist(), self.delays.tolist(), strict=True)):
            whole, late = split_delay(delay, dt)
            a_old, b_old = held(self.a, self.b, min(late, time))
            a_new, b_new = held(self.a, self.b, max(time - late, 0.0))
            a_new, a_old = (np.where(links, transition, 0.0) for transition in (a_new, a_old))
            matrix[:, :n] = a_new @ a_old
            matrix[:, self._column(lengths, source, whole)] += b_new[:, path]
            if late:
                matrix[:, self._column(lengths, source, whole + 1)] += (a_new @ b_old)[:, path]
        return matrix

    def sampled(self, dt: float) -> tuple[Array, Array, Array]:
        """Discrete (A, B, C). After its own states come each input's last values, the newest first."""
        lengths = self.line_lengths(dt)
        n = len(self.a)
        size = n + int(lengths.sum())
        both = np.zeros((size, size + lengths.size))
        both[:n] = self._advanced(dt, dt)
        for source, length in enumerate(lengths.tolist()):
            for age in range(length):
                both[self._column(lengths, source, age + 1), self._column(lengths, source, age)] = 1.0
        c = np.zeros((len(self.c), size))
        c[:, :n] = self.c
        for path in range(len(self.sources)) if self.d.any() else ():
            whole, _ = split_delay(self.delays[path], dt)
            c[:, self._column(lengths, self.sources[path], whole + 1)] += self.d[:, path]
        return both[:, :size], both[:, size:], c

    def reading(self, dt: float, time: float) -> Array:
        """The matrix from the sampled states and the inputs to y, at a time within the sample."""
        lengths = self.line_lengths(dt)
        matrix = self.c @ self._advanced(dt, time)
        for path in range(len(self.sources)) if self.d.any() else ():
            whole, late = split_delay(self.delays[path], dt)
            matrix[:, self._column(lengths, self.sources[path], whole + (time <= late))] += self.d[:, path]
        return matrix

    def state_after(self, x: Array, history: Array, u: Array, time: float) -> tuple[Array, Array]:
        """The states and the history after `time` under a held input.

        `history` has a row for each change of the inputs, the oldest first: how long ago it was, and the inputs.
        """
        if (history[-1, 1:] != u).any():
            history = np.vstack([history, [0.0, *u]])
        arrivals = self.delays[:, None] - history[:, 0]
        moments = np.unique([0.0, time, *arrivals[(arrivals > 0) & (arrivals < time)]])
        for start, end in pairwise(moments):
            arrived = np.maximum((arrivals < (start + end) / 2).sum(axis=1) - 1, 0)
            transition, drive = held(self.a, self.b, end - start)
            x = transition @ x + drive @ history[arrived, 1 + self.sources]
        history = np.column_stack([history[:, 0] + time, history[:, 1:]])
        return x, history[max(np.count_nonzero(history[:, 0] > self.delays.max()) - 1, 0) :]

    def resting_history(self, u: Array) -> Array:
        """For `state_after`, of inputs that have been held for as long as matters."""
        return np.array([[math.ceil(self.delays.max()) + 1.0, *u]])

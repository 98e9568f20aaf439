"""Transfer functions as state-space matrices.

Importing python-control or scipy.signal for this would be a tenth of a scenario's time, and without Slycot neither
converts a matrix of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import choice, finite_array
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._paths import held, without_copies

Polynomials = Sequence[Sequence[ArrayLike]]  #: by [output][input], each from its highest power down

METHODS = "zoh", "foh", "tustin", "bilinear", "euler", "backward_diff"


class Realisation(NamedTuple):
    """The matrices of a linear system."""

    a: Array
    b: Array
    c: Array
    d: Array

    def sampled(self, dt: float, method: str) -> "Realisation":
        """A continuous system in discrete time, by one of python-control's methods."""
        if choice("method", method, METHODS) == "zoh" or not self.a.size:
            return Realisation(*held(self.a, self.b, dt), self.c, self.d)
        from scipy.signal import cont2discrete

        *matrices, _ = cont2discrete(self, dt, "bilinear" if method == "tustin" else method)
        return Realisation(*matrices)


def _canonical(numerator: ArrayLike, denominator: ArrayLike) -> Realisation:
    """The controllable canonical form of one transfer function."""
    num, den = (
        np.trim_zeros(finite_array("the transfer function", own).ravel(), "f") for own in (numerator, denominator)
    )
    if num.size > den.size:
        raise FuzzyctlError(
            f"the transfer function is improper: its numerator has degree {num.size - 1} and its denominator "
            f"{den.size - 1}. Coefficients go from the highest power down; add a fast pole if it needs one."
        )
    if not num.size:
        den = np.ones(1)
    n = den.size - 1
    num = np.pad(num, (den.size - num.size, 0)) / den[0]
    den = den / den[0]
    a = np.eye(n, k=-1)
    a[:1] = -den[1:]
    return Realisation(a, np.eye(n, 1), (num[1:] - num[0] * den[1:])[None], num[:1, None])


def realised(numerators: Polynomials, denominators: Polynomials, *, continuous: bool) -> Realisation:
    """A matrix of transfer functions, entry by entry."""
    from scipy.linalg import block_diag, matrix_balance

    n_outputs = len(numerators)
    n_inputs = len(numerators[0])
    entries = [entry for row in zip(numerators, denominators, strict=True) for entry in map(_canonical, *row)]
    a, b, c, d = (block_diag(*matrices) for matrices in zip(*entries, strict=True))
    if a.size:  # A companion matrix of fast or slow poles spans many decades, so its states are rescaled.
        a, (scale, _) = matrix_balance(a, permute=False, separate=True)
        b = b / scale[:, None]
        c = c * scale
    spread = np.tile(np.eye(n_inputs), (n_outputs, 1))
    gather = np.kron(np.eye(n_outputs), np.ones(n_inputs))
    b = b @ spread
    c = gather @ c
    if len(entries) > 1:
        a, b, c = without_copies(a, b, c, continuous=continuous)
    return Realisation(a, b, c, gather @ d @ spread)

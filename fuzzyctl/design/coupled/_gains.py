"""One linear law on the signals of a `MultiFuzzyController`, and its fit to samples of any controller."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.loop.channels import Channels

POLES = (-0.3, 0.97)  # of the weight on u_prev. Lower ones buy a little speed with many times the noise.
_RIDGE = 1e-9


class Gains(NamedTuple):
    """A row for each actuator. In a search, each array has a last axis for the candidates.

    Attributes
    ----------
    e, de : (inputs, outputs)
    u_prev : (inputs,): each command's weight on its own last value
    dr, du : (inputs, tracked outputs); du is on the errors
    offset : (inputs,): added where the error is positive, and taken off where it is negative
    """

    e: Array
    de: Array
    u_prev: Array
    dr: Array
    du: Array
    offset: Array

    @classmethod
    def of_pid(cls, kp: Array, kd: Array, pole: Array, dr: Array, du: Array) -> Self:
        """The law that is kp e + kd de, with de through a filter that has this pole."""
        lag = pole[:, None]
        return cls(kp * (1 - lag), kd * (1 - lag) + kp * lag, pole, dr, du, np.zeros_like(pole))

    @property
    def kp(self) -> Array:
        """The gain on a steady error."""
        return self.e / (1 - self.u_prev[:, None])

    @property
    def kd(self) -> Array:
        """The gain on a steady change of the error per sample."""
        lag = self.u_prev[:, None]
        return (self.de - self.kp * lag) / (1 - lag)


class Record(NamedTuple):
    """Samples of a loop. `signals` has (samples, channels) for e, de, u_prev, dr, "moved" (r less the origin) and
    "sum" (of the tracked errors). `u` and u_prev are whole commands, less the bias.
    """

    signals: Mapping[str, Array]
    u: Array
    weights: Array

    @classmethod
    def of(cls, channels: Channels, r: Array, y: Array, u: Array, weights: Array) -> Self:
        """Of one run from rest. Its signals are measured from there, and `r` has a channel for every output."""
        tracked = list(channels.tracked)
        signals = {
            "e": r - y,
            "de": -np.diff(y, axis=0, prepend=y[:1]),
            "u_prev": np.vstack([np.zeros_like(u[:1]), u[:-1]]),
            "dr": np.diff(r, axis=0, prepend=y[:1])[:, tracked],
            "moved": r[:, tracked],
            "sum": np.cumsum((r - y) * (weights > 0)[:, None], axis=0)[:, tracked],
        }
        return cls(signals, u, weights)

    @classmethod
    def joined(cls, parts: Sequence["Record"]) -> Self:
        signals = {name: np.vstack([part.signals[name] for part in parts]) for name in parts[0].signals}
        return cls(signals, np.vstack([part.u for part in parts]), np.concatenate([part.weights for part in parts]))


class Fit(NamedTuple):
    """A law and its feedforward; each command's gains on any further columns; and the share of u that is left."""

    gains: Gains
    kr: Array
    further: Array
    misfit: float


def fitted(record: Record, channels: Channels, has_integral: bool, further: Array | None = None) -> Fit:
    """By weighted least squares, for one command at a time."""
    signals = dict(record.signals, further=np.zeros((len(record.u), 0)) if further is None else further)
    if not has_integral:
        signals |= {name: np.zeros_like(signals[name]) for name in ("moved", "sum")}
    rows, left = [], []
    for j, command in enumerate(record.u.T):
        blocks = {**signals, "u_prev": signals["u_prev"][:, [j]]}
        columns, target = np.hstack(list(blocks.values())) * record.weights[:, None], command * record.weights
        norms = np.maximum(np.linalg.norm(columns, axis=0), 1e-150)
        columns /= norms
        solution = np.linalg.solve(columns.T @ columns + _RIDGE * np.eye(norms.size), columns.T @ target)
        parts = np.split(solution / norms, np.cumsum([block.shape[1] for block in blocks.values()])[:-1])
        rows.append(dict(zip(blocks, parts, strict=True)))
        left.append(np.linalg.norm(columns @ solution - target) / (np.linalg.norm(target) or 1.0))
    found = {name: np.array([row[name] for row in rows]) for name in signals}
    # The record's u_prev holds the sum and the feedforward too, which that of the rules leaves out.
    pole = np.clip(found["u_prev"], *POLES)
    du, kr = found["sum"] / (1 - pole), found["moved"] / (1 - pole)
    found["e"][:, list(channels.tracked)] -= pole * du
    gains = Gains(found["e"], found["de"], pole[:, 0], found["dr"] - pole * kr, du, np.zeros(len(pole)))
    return Fit(gains, kr, found["further"], float(np.mean(left)))

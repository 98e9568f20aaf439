"""Samples of a controller at work, from a log or from a teacher's runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._filtering import Filters
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Trace, limit_rows
from fuzzyctl.loop.metrics import RECOVERED
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.scales import Setting

TRACED_CASES, _SAMPLES_PER_CASE = 96, 100
SAMPLES_AFTER = 3  # the last one that is outside the band


@dataclass(frozen=True, eq=False)
class Samples:
    """A controller's signals at many samples, by name; each sample's weight in a fit; and its share of its run.

    Beside those that rules read there are "r", "y", "moved" (r less the origin), "u" (less the bias),
    "sum" (of e, paused while the command
    is at a limit), and "limit": 1 or -1 where it is at one, and else 0.
    """

    signals: Mapping[str, Array]
    weights: Array
    shares: Array

    @classmethod
    def of(cls, r: Array, y: Array, u: Array, setting: Setting, weight: float = 1.0) -> Self:
        """Of one run."""
        low, high = limit_rows(setting["limits"], 1)[0]
        limit, command = np.where(u >= high, 1.0, np.where(u <= low, -1.0, 0.0)), u - setting["bias"]
        signals = {
            "e": r - y,
            "de": -np.diff(y, prepend=y[0]),
            "u_prev": np.append(0.0, command[:-1]),
            "dr": np.diff(r, prepend=y[0]),
            "moved": r - setting["origin"],
            "sum": np.cumsum(np.where(limit, 0.0, r - y)),
        }
        return cls(
            {**signals, "r": r, "y": y, "u": command, "limit": limit},
            np.full(len(r), weight),
            np.full(len(r), 1 / len(r)),
        )

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> Self:
        signals = {name: np.concatenate([part.signals[name] for part in parts]) for name in parts[0].signals}
        return cls(
            signals, *(np.concatenate([getattr(part, name) for part in parts]) for name in ("weights", "shares"))
        )

    def thinned(self, most: int) -> Self:
        """At most so many samples. The first stays, since only it may show dr."""
        every = 1 + (len(self.weights) - 1) // most
        signals = {name: values[::every] for name, values in self.signals.items()}
        return type(self)(signals, self.weights[::every], every * self.shares[::every])


def _inside(teacher: Controller, trace: Trace, rest: float) -> tuple[Array, Array]:
    """The reference that the teacher's law saw, and the command that it gave, inside any filters."""
    if not any(filters := Filters.of(teacher)):
        return trace.r, trace.u
    from scipy.signal import lfilter

    r = trace.r - trace.y[0]
    for b0, b1, b2, a1, a2 in (section.coefficients(teacher.dt) for section in filters.reference):
        r = lfilter([b0, b1, b2], [1, a1, a2], r)
    running = teacher.unfiltered.start(rest if teacher.starts_anywhere else None)
    return r + trace.y[0], np.array([running.step(*pair) for pair in zip(r + trace.y[0], trace.y, strict=True)])


def transients(problem: Problem, teacher: Controller, seed: int) -> Samples:
    """The teacher's samples until each case has settled, since the rest would swamp the density.

    A case's weight is 1 / its largest command, so that small steps count as much as large ones.
    """
    cases = problem.draw(TRACED_CASES, np.random.default_rng([seed, Stream.TRACES]), Stream.DESIGN).quiet()
    runs, parts = problem.run(teacher, cases), []
    bands = problem.task.bands(cases.step)
    for trace, variant, band in zip(map(runs.trace, range(len(cases))), cases.variant, bands, strict=True):
        rest = float(problem.plants[variant].rest_input()[0])
        errors, largest = np.abs(trace.r - trace.y), np.abs(trace.u - rest).max()
        if not trace.metrics().diverged and largest:
            is_busy = errors >= (band if trace.r[-1] != trace.y[0] else max(band, RECOVERED * errors.max()))
            is_busy[1:] |= np.diff(trace.r) != 0
            part = trace.until((np.flatnonzero(is_busy).max(initial=0) + SAMPLES_AFTER) * runs.dt)
            r, u = _inside(teacher, part, rest)
            setting: Setting = {**problem.scales.setting(), "bias": rest, "origin": float(trace.y[0])}
            parts.append(Samples.of(r, part.y, u, setting, 1 / largest).thinned(_SAMPLES_PER_CASE))
    if not parts:
        raise FuzzyctlError("the teacher diverges or does nothing in every case of the task; tune it first.")
    return Samples.joined(parts)

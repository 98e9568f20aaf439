"""Samples of signals and commands: the one form in which teachers and logs feed distillation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._filtering import Filters
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Limits, limit_rows
from fuzzyctl.loop.channels import Channels
from fuzzyctl.loop.contracts import UNLIMITED
from fuzzyctl.loop.hardware import rest_command
from fuzzyctl.loop.metrics import RECOVERED
from fuzzyctl.loop.mimo import LARGEST_ERROR, SUMMARIES, rule_inputs, signal_kind
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem

MEASURED = "measured "
_TRACED_CASES = 96
_SAMPLES_PER_CASE = 100
_SAMPLES_AFTER = 3  # the last one that is outside the band


@dataclass(frozen=True, eq=False)
class Samples:
    """A controller at work. Each array has a row for each sample.

    Attributes
    ----------
    signals : a column for each channel, by the kind of signal. Beside those that rules read there are "moved" (r less
        the origin) and "sum" (of the tracked errors, paused while a command is at a limit). u_prev is a whole command.
        A measured disturbance is under its name, after MEASURED.
    u : the commands, less their bias
    saturation : 1 or -1 where a command is at a limit, and else 0
    weights : in a fit
    shares : of its run
    """

    channels: Channels
    signals: Mapping[str, Array]
    u: Array
    saturation: Array
    weights: Array
    shares: Array

    @classmethod
    def of(
        cls,
        channels: Channels,
        r: Array,
        y: Array,
        u: Array,
        *,
        bias: float | Array = 0.0,
        origin: float | Array = 0.0,
        limits: Limits = UNLIMITED,
        measured: Mapping[str, Array] | None = None,
    ) -> Self:
        """Of one run, whose signals are as in a `Trace`. `bias` and `origin` are the commands and outputs at rest."""
        r, y, u = (np.reshape(signal, (len(signal), -1)) for signal in (r, y, u))
        tracked = list(channels.tracked)
        low, high = limit_rows(limits, u.shape[1]).T
        saturation = np.where(u >= high, 1.0, np.where(u <= low, -1.0, 0.0))
        origins = np.zeros(y.shape[1]) + origin
        errors = origins - y
        errors[:, tracked] = r - y[:, tracked]
        commands = u - bias
        signals = {
            "e": errors,
            "de": -np.diff(y, axis=0, prepend=y[:1]),
            "u_prev": np.vstack([np.zeros_like(commands[:1]), commands[:-1]]),
            "dr": np.diff(r, axis=0, prepend=y[:1, tracked]),
            "r": r,
            "y": y,
            "moved": r - origins[tracked],
            "sum": np.cumsum(np.where(saturation.any(axis=1, keepdims=True), 0.0, errors[:, tracked]), axis=0),
            **{MEASURED + name: values for name, values in (measured or {}).items()},
        }
        return cls(channels, signals, commands, saturation, np.ones(len(y)), np.full(len(y), 1 / len(y)))

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> Self:
        """Those of several runs."""
        signals = {kind: np.concatenate([part.signals[kind] for part in parts]) for kind in parts[0].signals}
        others = zip(*((part.u, part.saturation, part.weights, part.shares) for part in parts), strict=True)
        return cls(parts[0].channels, signals, *map(np.concatenate, others))

    def thinned(self, most: int) -> Self:
        """At most so many samples. The first stays, since only it may show dr."""
        every = 1 + (len(self.u) - 1) // most
        signals = {kind: values[::every] for kind, values in self.signals.items()}
        others = (values[::every] for values in (self.u, self.saturation, self.weights, every * self.shares))
        return type(self)(self.channels, signals, *others)

    def signal(self, name: str) -> Array:
        """The values of a signal that rules may be scheduled on."""
        if MEASURED + name in self.signals:
            return self.signals[MEASURED + name]
        kind = signal_kind(name)
        if name not in SUMMARIES.values():
            return self.signals[kind][:, rule_inputs(self.channels)[kind].index(name)]
        tracked = self.signals[kind] if kind == "r" else self.signals[kind][:, list(self.channels.tracked)]
        return np.abs(tracked).max(axis=1) if name == LARGEST_ERROR else tracked.mean(axis=1)


def _within_filters(
    teacher: Controller, law: Controller, r: Array, y: Array, rest: Array, measured: Mapping[str, Array]
) -> tuple[Array, Array]:
    """The references that the teacher's `law` saw, and the commands that it gave, inside any filters and relays."""
    from scipy.signal import lfilter

    start = y[0, list(teacher.named_channels.tracked)]
    moved = r - start
    for b0, b1, b2, a1, a2 in (section.coefficients(teacher.dt) for section in Filters.of(teacher).reference):
        moved = lfilter([b0, b1, b2], [1, a1, a2], moved, axis=0)
    running = law.start(rest if teacher.starts_anywhere else None)
    seen = start + moved
    commands = [running.step(seen[k], y[k], **{name: own[k] for name, own in measured.items()}) for k in range(len(y))]
    return seen, np.array(commands)


def transients(problem: Problem, teacher: Controller, seed: int) -> Samples:
    """The teacher's samples until each case has settled, since the rest would swamp the density.

    A case's weight is 1 / its largest command, so that small steps count as much as large ones.
    """
    cases = problem.draw(_TRACED_CASES, np.random.default_rng([seed, Stream.TRACES]), Stream.DESIGN).quiet()
    runs = problem.run(teacher, cases)
    bands = problem.task.bands(cases.step)
    tracked = list(problem.channels.tracked)
    placed = problem.placed(teacher)
    law = placed.unfiltered.replace(relays=()) if any(Filters.of(placed)) or placed.relays else None
    parts = []
    values = {name: problem.values(cases, name) for name in (*problem.task.measured, *teacher.measured)}
    for case, (variant, band) in enumerate(zip(cases.variant, bands, strict=True)):
        trace = runs.trace(case)
        rest = rest_command(problem.plants[variant])
        r, y, u = (signal.reshape(len(signal), -1) for signal in (trace.r, trace.y, trace.u))
        errors = np.abs(r - y[:, tracked]).max(axis=1)
        largest = np.abs((u - rest) * problem.scales.command_weights).max()
        moves = np.abs(r[-1] - y[0, tracked])
        if not largest or trace.metrics(output=tracked[moves.argmax()]).diverged:
            continue
        is_busy = errors >= (band if moves.any() else max(band, RECOVERED * errors.max()))
        is_busy[1:] |= np.diff(r, axis=0).any(axis=1)
        busy = slice(np.flatnonzero(is_busy).max(initial=0) + _SAMPLES_AFTER + 1)
        measured = {name: np.broadcast_to(own[case], len(y))[busy] for name, own in values.items()}
        r, u = _within_filters(placed, law, r[busy], y[busy], rest, measured) if law else (r[busy], u[busy])
        limits = problem.scales.limits
        run = Samples.of(problem.channels, r, y[busy], u, bias=rest, origin=y[0], limits=limits, measured=measured)
        parts.append(replace(run, weights=run.weights / largest).thinned(_SAMPLES_PER_CASE))
    if not parts:
        raise FuzzyctlError("the teacher diverges or does nothing in every case of the task; tune it first.")
    return Samples.joined(parts)

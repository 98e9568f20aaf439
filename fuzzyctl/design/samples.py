"""Samples of signals and commands: the one form in which teachers and logs feed distillation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.loop import Controller, Limits, limit_rows
from fuzzyctl.loop.channels import Channels
from fuzzyctl.loop.contracts import UNLIMITED
from fuzzyctl.loop.hardware import rest_command
from fuzzyctl.loop.metrics import diverged, recovery_band
from fuzzyctl.loop.mimo import LARGEST_ERROR, SUMMARIES, rule_inputs, signal_kind
from fuzzyctl.task.cases import Cases, Kind
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.runs import Runs

MEASURED = "measured "
_FEWEST = 3000  # samples of all runs together, as far as they have them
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
        start: Array | None = None,
        periods: float | Array = 0.0,
        limits: Limits = UNLIMITED,
        measured: Mapping[str, Array] | None = None,
    ) -> Self:
        """Of one run, whose signals are as in a `Trace`. `bias` and `origin` are the commands and outputs at rest.

        `start` has the outputs at which this run rested, if those are others. `periods` are those of outputs that wrap.
        """
        r, y, u = (np.reshape(signal, (len(signal), -1)) for signal in (r, y, u))
        tracked = list(channels.tracked)
        low, high = limit_rows(limits, u.shape[1]).T
        saturation = np.where(u >= high, 1.0, np.where(u <= low, -1.0, 0.0))
        origins = np.zeros(y.shape[1]) + origin
        errors = origins - y
        errors[:, tracked] = r - y[:, tracked]
        falls = -np.diff(y, axis=0, prepend=y[:1])
        errors, falls = (own - periods * np.round(own / np.where(periods, periods, np.inf)) for own in (errors, falls))
        commands = u - bias
        signals = {
            "e": errors,
            "de": falls,
            "u_prev": np.vstack([np.zeros_like(commands[:1]), commands[:-1]]),
            "dr": np.diff(r, axis=0, prepend=y[:1, tracked]),
            "r": r,
            "y": y,
            "moved": r - (origins if start is None else start)[tracked],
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

    def with_mirror_images(self, origin: Array) -> Self:
        """And each sample as it would be on the other side of the outputs at rest."""
        centres = {"y": origin, "r": origin[list(self.channels.tracked)]}
        images = {
            kind: values if kind.startswith(MEASURED) else 2 * centres.get(kind, 0.0) - values
            for kind, values in self.signals.items()
        }
        return self.joined([self, replace(self, signals=images, u=-self.u, saturation=-self.saturation)])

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


@dataclass(frozen=True, eq=False)
class Recording:
    """One run of a teacher. Its signals have a row for each sample.

    Attributes
    ----------
    rest, start : the commands and the outputs at which its plant rests
    """

    r: Array
    y: Array
    u: Array
    measured: Mapping[str, Array]
    rest: Array
    start: Array


def recorded(controller: Controller, run: Recording) -> Recording:
    """The run with the commands that a controller gives at its references and outputs."""
    running = controller.start(run.rest if controller.starts_anywhere else None)
    steps = enumerate(zip(run.r, run.y, strict=True))
    commands = [running.step(r, y, **{name: own[k] for name, own in run.measured.items()}) for k, (r, y) in steps]
    return replace(run, u=np.array(commands).reshape(run.u.shape))


def transients(problem: Problem, cases: Cases, runs: Runs, measured: Sequence[str] = ()) -> list[Recording]:
    """Some runs until each has settled, without those that diverge or do nothing."""
    bands = problem.task.bands(cases.step)
    tracked = list(problem.channels.tracked)
    values = {name: problem.values(cases, name) for name in (*problem.task.measured, *measured)}
    has_diverged = runs.figures([diverged], bands)["diverged"] > 0
    found = []
    for case in np.flatnonzero(~has_diverged):
        variant = cases.variant[case]
        rest = rest_command(problem.plants[variant])
        r = runs.r[case][:, tracked]
        y = runs.y[case]
        errors = np.abs(r - y[:, tracked]).max(axis=1)
        is_busy = errors >= (
            recovery_band(bands[case], errors.max()) if cases.kind[case] == Kind.UPSET else bands[case]
        )
        is_busy |= runs.unrest[case] >= 1
        is_busy[1:] |= np.diff(r, axis=0).any(axis=1)
        busy = slice(np.flatnonzero(is_busy).max(initial=0) + _SAMPLES_AFTER + 1)
        signals = {name: np.broadcast_to(own[case], len(y))[busy] for name, own in values.items()}
        if (runs.u[case] != rest).any():
            found.append(Recording(r[busy], y[busy], runs.u[case, busy], signals, rest, problem.rest_outputs[variant]))
    return found


def samples_of(problem: Problem, recordings: Sequence[Recording], most: int = _SAMPLES_PER_CASE) -> Samples:
    """At most so many of each run. Its weight is 1 / its largest command, so that small steps count too."""
    parts = []
    for run in recordings:
        own = Samples.of(
            problem.channels,
            run.r,
            run.y,
            run.u,
            bias=run.rest,
            origin=problem.rest_outputs[0],
            start=run.start,
            periods=problem.plant.wrap_periods,
            limits=problem.scales.limits,
            measured=run.measured,
        )
        largest = np.abs(own.u * problem.scales.command_weights).max() or problem.scales.command
        parts.append(replace(own, weights=own.weights / largest).thinned(max(most, _FEWEST // len(recordings))))
    return Samples.joined(parts)

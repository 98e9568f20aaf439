"""Made-up signals on which an export is compared with its original, where there is no plant to close the loop."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.codegen._player import Player
from fuzzyctl.loop import Controller, Law

_MOVES, _SAMPLES_PER_MOVE = 200, 24
_ALL = slice(None)
_DECADES = 4  # below the span, that the sizes of the moves cover
_KICK, _KICK_SAMPLES = 1e-7, 8  # a step in y, as a share of its span, and for how long its effect is watched
_ANY_SIZE, _BANDS = np.logspace(-12, 12, 49), 4


def replay(controller: Controller, r: Array, y: Array, manual: Array | None = None) -> Array:
    """The commands, as (samples, commands). Awkward samples give no warning, since they are compared like any."""
    return Player(controller).play(r, y, manual)


def _kicked(law: Controller, resting: Array, output: int, sizes: Iterable[float]) -> Array:
    """(sizes, commands): the most that each command moves soon after a step in one output."""
    y = np.tile(resting, (_KICK_SAMPLES, 1))
    r = y[:, list(law.named_channels.tracked)]
    usual, found = replay(law, r, y), []
    for size in sizes:
        y[1:, output] = resting[output] + size
        found.append(np.abs(replay(law, r, y) - usual).max(axis=0))
    return np.array(found)


def sensitivity(law: Law, spans: Array) -> Array:
    """(outputs, commands): how far a command moves for each unit of a small step in mid-span, before any filter."""
    free, kicks = law.unfiltered.unlimited(), _KICK * np.ptp(spans, axis=1)
    return np.vstack([_kicked(free, spans.mean(axis=1), output, [kick]) / kick for output, kick in enumerate(kicks)])


def usual_spans(law: Law) -> Array:
    """For each output, a range about its operating point: some times the step that has half of the effect that any has.

    A linear law without limits has no such step, and any range will do for it.
    """
    centres, reaches = np.zeros(law.n_measurements) + getattr(law.unfiltered, "origin", 0.0), []
    for output in range(law.n_measurements):
        effects = _kicked(law, centres, output, _ANY_SIZE).max(axis=1)
        telling = _ANY_SIZE[np.argmax(effects >= effects.max() / 2)]
        reaches.append(_BANDS * telling if _ANY_SIZE[0] < telling < _ANY_SIZE[-1] else 1.0)
    return centres[:, None] + np.minimum(reaches, law.wrap or np.inf)[:, None] * [-1, 1]


class Trial(NamedTuple):
    """References, measurements and manual commands, a row for each sample. The last are NaN in automatic."""

    r: Array
    y: Array
    manual: Array

    @classmethod
    def automatic(cls, r: Array, y: Array, n_commands: int) -> Self:
        return cls(r, y, np.full((len(y), n_commands), np.nan))

    @classmethod
    def joined(cls, *parts: Self) -> Self:
        return cls(*map(np.vstack, zip(*parts, strict=True)))

    def first(self, n_samples: int) -> Self:
        """So many samples, for which it starts again if need be."""
        return type(self)(*(np.resize(signal, (n_samples, signal.shape[1])) for signal in self))

    def following(self, commands: Array, samples: slice = _ALL) -> Self:
        """In manual."""
        manual = self.manual.copy()
        manual[samples] = commands
        return self._replace(manual=manual)

    def failed(self, samples: slice = _ALL) -> Self:
        """Without the last of the sensors."""
        y = self.y.copy()
        y[samples, -1] = np.nan
        return self._replace(y=y)

    @classmethod
    def within(cls, spans: Array, law: Law, rounded: Callable[[Array], Array]) -> Self:
        """The outputs swing towards targets near and far. All signals are `rounded` to what the export can hold."""
        rng, (low, high) = np.random.default_rng(0), spans.T
        level, time, targets, outputs = spans.mean(axis=1), np.arange(_SAMPLES_PER_MOVE)[:, None], [], []
        for _ in range(_MOVES):
            size = (high - low) * 10 ** rng.uniform(-_DECADES, 0)
            target = np.clip(level + size * rng.uniform(-1, 1, level.size), low, high)
            left = (level - target) * rng.uniform(0.5, 0.95) ** time * np.cos(rng.uniform(0, 0.5) * time)
            targets.append(np.broadcast_to(target, left.shape))
            outputs.append(np.clip(target + left, low, high))
            level = outputs[-1][-1]
        r = np.vstack(targets)[:, list(law.named_channels.tracked)]
        return cls.automatic(rounded(r), rounded(np.vstack(outputs)), law.n_commands)

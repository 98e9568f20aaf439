"""Feedforward from measured disturbances: a gain, which may be scheduled, and a lead-lag filter."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from fuzzyctl._checks import assign, finite, finite_array, non_negative, whole
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Value, named, total
from fuzzyctl.fuzzy.symbolic import blend
from fuzzyctl.loop.fuzzy_controller import derivative_filter
from fuzzyctl.loop.law import Constants
from fuzzyctl.loop.tick import Tick

REFERENCE = "r"  #: as a signal of a `GainTable`: the reference, or the mean of several
MAX_POINTS = 64


@dataclass(frozen=True)
class GainTable:
    """A factor on a gain, interpolated in a signal between some points, and held beyond them.

    Parameters
    ----------
    signal : a measured disturbance by name, or "r" for the reference
    points, factors : two or more rising values of the signal, and the factor at each

    Examples
    --------
    >>> GainTable("speed", [5, 35], [0.8, 1.4]).points
    (5.0, 35.0)
    """

    signal: str
    points: Sequence[float]
    factors: Sequence[float]

    def __post_init__(self) -> None:
        for name in ("points", "factors"):
            assign(self, **{name: tuple(finite_array(name, getattr(self, name)).ravel().tolist())})
        if not 1 < len(self.points) == len(self.factors) <= MAX_POINTS or min(np.diff(self.points)) <= 0:
            raise FuzzyctlError(f"a gain table needs 2 to {MAX_POINTS} rising points, and one factor for each.")


@dataclass(frozen=True)
class Feedforward:
    """For `Filtered`: adds gain (lead s + 1) / (lag s + 1) (w - origin) to a command, for a measured disturbance w.

    s is a backward difference, as in `PID`. The filter starts at rest, at the first w.

    Parameters
    ----------
    signal : the name of w
    gain : in command per unit of w
    origin : the w at which it adds nothing
    lead, lag : in seconds
    tables : factors on the gain. One on w itself acts before the filter, and any other after it.
    command : which of several commands gets it, from 0

    Examples
    --------
    >>> from fuzzyctl.controllers import PID, Filtered
    >>> supply = Feedforward("vin", -0.02, origin=24.0)
    >>> round(Filtered(PID(0.1, bias=0.5, dt=1.0), feedforward=[supply]).start().step(12.0, 12.0, vin=19.0), 6)
    0.6
    """

    signal: str
    gain: float
    origin: float = 0.0
    _: KW_ONLY
    lead: float = 0.0
    lag: float = 0.0
    tables: Sequence[GainTable] = ()
    command: int = 0

    def __post_init__(self) -> None:
        assign(self, **{name: finite(name, getattr(self, name)) for name in ("gain", "origin", "lead")})
        assign(self, lag=non_negative("lag", self.lag), tables=tuple(self.tables))
        assign(self, command=whole("command", self.command, 0))
        if not all(isinstance(table, GainTable) for table in self.tables):
            raise FuzzyctlError("each of tables must be a GainTable.")

    @property
    def measured(self) -> list[str]:
        """The disturbances that it reads."""
        return [self.signal, *(table.signal for table in self.tables if table.signal != REFERENCE)]

    def constants(self, dt: float) -> Constants:
        """Those that `static` and `added` read."""
        found = {"GAIN": self.gain, "ORIGIN": self.origin, "LEAD": (self.lead - self.lag) / dt}
        for t, table in enumerate(self.tables):
            found |= {f"POINT{t}_{i}": point for i, point in enumerate(table.points)}
            found |= {f"FACTOR{t}_{i}": factor for i, factor in enumerate(table.factors)}
        return found | derivative_filter(self.lag, dt)

    def _scaled(self, tick: Tick, value: Value, *, before_filter: bool) -> Value:
        k = vars(tick.k)
        for t, table in enumerate(self.tables):
            if (table.signal == self.signal) == before_filter:
                signal = total(tick.r) * (1 / len(tick.r)) if table.signal == REFERENCE else tick.w[table.signal]
                points, factors = (
                    [k[f"{own}{t}_{i}"] for i in range(len(table.points))] for own in ("POINT", "FACTOR")
                )
                # The factor comes first: fixed point takes that as the gain, which has fewer bits.
                value = named("factor", blend(points, signal, factors)) * value
        return value

    def _filter_input(self, tick: Tick) -> Value:
        return self._scaled(tick, tick.k.GAIN * (tick.w[self.signal] - tick.k.ORIGIN), before_filter=True)

    def static(self, tick: Tick) -> Value:
        """What it adds once its filter is at rest. `tick` is its own part of the sample."""
        return self._scaled(tick, self._filter_input(tick), before_filter=False)

    def added(self, tick: Tick) -> Value:
        """What it adds at this sample."""
        k = tick.k
        wanted = tick.keep("static", named("static", self._filter_input(tick)))
        rise = wanted - tick.recall("static", start=wanted)
        change = tick.keep("change", named("change", k.POLE * tick.recall("change") + k.SHARE * rise))
        return named("feedforward", self._scaled(tick, wanted + k.LEAD * change, before_filter=False))

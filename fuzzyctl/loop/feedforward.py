"""Feedforward from measured disturbances: a gain, which may be scheduled, and a lead-lag filter."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from fuzzyctl._checks import assign, finite, finite_array, non_negative, whole
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Value, named, total
from fuzzyctl.fuzzy.symbolic import blend
from fuzzyctl.loop.law import Constants
from fuzzyctl.loop.tick import Tick

REFERENCE = "r"  #: as a signal of a `GainTable`: the reference, or the mean of several
MAX_POINTS = 64


@dataclass(frozen=True)
class GainTable:
    """A gain schedule for a `Feedforward`: numbers that are interpolated in a signal, and held beyond its points.

    Parameters
    ----------
    signal : a measured disturbance by name, or "r" for the reference
    points : two or more rising values of the signal
    factors : on the gain, at each point
    leads, lags : at each point, in seconds. Both together replace the feedforward's own.

    Examples
    --------
    >>> GainTable("speed", [5, 35], [0.8, 1.4]).points
    (5.0, 35.0)
    """

    signal: str
    points: Sequence[float]
    factors: Sequence[float] = ()
    _: KW_ONLY
    leads: Sequence[float] = ()
    lags: Sequence[float] = ()

    def __post_init__(self) -> None:
        for name in ("points", "factors", "leads", "lags"):
            assign(self, **{name: tuple(finite_array(name, getattr(self, name)).ravel().tolist())})
        fits = {len(self.factors), len(self.leads)} - {0} == {len(self.points)} and len(self.leads) == len(self.lags)
        if not (fits and 1 < len(self.points) <= MAX_POINTS) or min(np.diff(self.points)) <= 0:
            raise FuzzyctlError(
                f"a gain table needs 2 to {MAX_POINTS} rising points, and one factor for each, or a lead and a lag."
            )
        non_negative("each of lags", min(self.lags, default=0.0))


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
    tables : its schedules. A factor on w itself acts before the filter, and any other after it.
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
        if (
            not all(isinstance(table, GainTable) for table in self.tables)
            or sum(bool(t.leads) for t in self.tables) > 1
        ):
            raise FuzzyctlError("each of tables must be a GainTable, and only one may have leads and lags.")

    @property
    def measured(self) -> list[str]:
        """The disturbances that it reads."""
        return [self.signal, *(table.signal for table in self.tables if table.signal != REFERENCE)]

    def constants(self, dt: float) -> Constants:
        """Those that `static` and `added` read."""

        def lead_lag(lead: float, lag: float) -> dict[str, float]:
            return {"KICK": (lead - lag) / (lag + dt), "POLE": lag / (lag + dt)}

        found = {"GAIN": self.gain, "ORIGIN": self.origin, **lead_lag(self.lead, self.lag)}
        for t, table in enumerate(self.tables):
            found |= {f"POINT{t}_{i}": point for i, point in enumerate(table.points)}
            found |= {f"FACTOR{t}_{i}": factor for i, factor in enumerate(table.factors)}
            for i, times in enumerate(zip(table.leads, table.lags, strict=True)):
                found |= {f"{name}{t}_{i}": value for name, value in lead_lag(*times).items()}
        return found

    def _looked_up(self, tick: Tick, place: int, name: str) -> Value:
        """The constants of some name in one of the tables, at its signal."""
        table = self.tables[place]
        signal = total(tick.r) * (1 / len(tick.r)) if table.signal == REFERENCE else tick.w[table.signal]
        points, values = (
            [getattr(tick.k, f"{own}{place}_{i}") for i in range(len(table.points))] for own in ("POINT", name)
        )
        return named(name.lower(), blend(points, signal, values))

    def _scaled(self, tick: Tick, value: Value, *, before_filter: bool) -> Value:
        for place, table in enumerate(self.tables):
            if table.factors and (table.signal == self.signal) == before_filter:
                value = self._looked_up(tick, place, "FACTOR") * value
        return value

    def _filter_input(self, tick: Tick) -> Value:
        return self._scaled(tick, tick.k.GAIN * (tick.w[self.signal] - tick.k.ORIGIN), before_filter=True)

    def static(self, tick: Tick) -> Value:
        """What it adds once its filter is at rest. `tick` is its own part of the sample."""
        return self._scaled(tick, self._filter_input(tick), before_filter=False)

    def added(self, tick: Tick) -> Value:
        """What it adds at this sample."""
        kick = tick.k.KICK
        pole = tick.k.POLE
        for place in (place for place, table in enumerate(self.tables) if len(table.leads)):
            kick, pole = (self._looked_up(tick, place, name) for name in ("KICK", "POLE"))
        wanted = named("static", self._filter_input(tick))
        lagged = tick.recall("lagged", start=wanted)
        fading = named("fading", wanted - lagged)
        tick.keep("lagged", lagged + (1 - pole) * fading)
        return named("feedforward", self._scaled(tick, wanted + kick * fading, before_filter=False))

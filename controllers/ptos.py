"""The proximate time-optimal servo of the disk industry."""

from dataclasses import dataclass
from types import SimpleNamespace

from fuzzyctl.design import Linear, Log, Parameters, SearchSpace
from fuzzyctl.formula import Value, apply, clip, named, where
from fuzzyctl.loop import Law, finite, positive
from fuzzyctl.loop.parts import Constants, Tick
from fuzzyctl.task import Scales


@dataclass(frozen=True)
class PTOS(Law):
    """u = k2 (f(e) - v), a law derived by hand for a double integrator with a limited actuator.

    The speed per sample is v = y(k) - y(k-1) + c u(k-1). The wanted speed is f = k1 e for |e| <= `zone`,
    and sign(e) k1 (2 sqrt(zone |e|) - zone) beyond: the curve along which the plant can still brake.

    Parameters
    ----------
    k1 : the wanted speed for each unit of error, per sample
    k2 : the command for each unit of missing speed, which is in units of output per sample
    c : the speed that a unit of the last command adds, which corrects the lag of a difference
    zone : the error within which the law is linear, in the output's units

    Examples
    --------
    >>> PTOS(k1=0.5, k2=2.0, c=0.0, zone=1.0, dt=0.001).start().step(4.0, 0.0)
    3.0
    """

    k1: float
    k2: float
    c: float
    zone: float

    adjustable = ("k1", "k2")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("k1", "k2", "c"):
            finite(name, getattr(self, name))
        positive("zone", self.zone)

    def constants(self) -> Constants:
        return {**super().constants(), "K1": self.k1, "K2": self.k2, "C": self.c, "ZONE": self.zone}

    def equations(self, tick: Tick) -> list[Value]:
        k = tick.k
        y = tick.keep("y", tick.y[0])
        e = named("e", tick.r[0] - y)
        speed = named("speed", y - tick.recall("y", start=y) + k.C * tick.recall("u"))
        braking = named("braking", apply("copysign", 2 * apply("sqrt", k.ZONE * abs(e)) - k.ZONE, e))
        wanted = named("wanted", k.K2 * (k.K1 * where(abs(e) <= k.ZONE, e, braking) - speed))
        tick.keep("u", clip(wanted, k.LOW, k.HIGH))
        return [wanted]

    @classmethod
    def search_space(cls, scales: Scales) -> SearchSpace:
        """k1, k2, the zone, and the weight of the last command in the next."""
        parameters = Parameters(k1=Log(), gain=Log(), zone=Log(), weight=Linear(0.5))

        def fields(p: SimpleNamespace) -> dict[str, object]:
            return {"k1": p.k1, "k2": scales.sign * p.gain, "c": scales.sign * p.weight / p.gain, "zone": p.zone}

        starts = [
            {"k1": 0.5 / samples, "gain": 0.6 * gain * samples, "zone": scales.command / (0.3 * gain), "weight": 0.25}
            for time, gain in scales.horizons
            for samples in [time / scales.dt]
        ]
        return SearchSpace.over(cls(1.0, 1.0, 0.0, 1.0, dt=scales.dt, limits=scales.limits), parameters, fields, starts)

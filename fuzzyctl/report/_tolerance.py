"""The parts of a closed-loop report that say how much each controller tolerates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fuzzyctl.design import Margins, Problem, Stress, margins, stress
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Plant
from fuzzyctl.report._drawing import colour, literal, picture
from fuzzyctl.report._page import Grid, Picture, Section, number, time_unit


@dataclass(frozen=True, eq=False)
class Tolerance:
    """A controller's margins on the nominal plant and then each named variant, or `why` it has none."""

    margins: Sequence[Margins]
    stress: Stress | None
    why: str = ""

    @classmethod
    def measure(cls, plant: Plant | Problem, controller: Controller) -> "Tolerance":
        """Linearise. A problem's task also sets the steps for a search by simulation."""
        plants = plant.plants[: plant.n_named] if isinstance(plant, Problem) else [plant]
        found = stress(plant, controller, plant.task) if isinstance(plant, Problem) else None
        try:
            return cls([margins(variant, controller) for variant in plants], found)
        except FuzzyctlError as error:
            return cls([], found, str(error))

    @property
    def least_disk(self) -> float:
        """The smallest disk margin of all, which is 0 for an unstable loop."""
        return min((m.disk if m.stable else 0.0 for m in self.margins), default=math.nan)

    def results(self) -> dict[str, Any]:
        """Its figures, for results.json."""
        nominal = self.margins[0].summary() | {"least_disk": self.least_disk} if self.margins else None
        return {"margins": nominal, "stress": asdict(self.stress) if self.stress else None}

    def warning(self, name: str, problem: Problem) -> str:
        """A sentence for the verdict if the loop is fragile, or nothing."""
        if self.least_disk == 0:
            return f"{name} is unstable when linearised at rest; see the margins."
        if self.least_disk < 0.98 * problem.task.margin:
            return f"{name} misses the task's disk margin of {problem.task.margin:g}: it has {self.least_disk:.2f}."
        if self.least_disk < 0.3 and not problem.task.margin:
            return f"{name} has a disk margin of only {self.least_disk:.2f}. A margin in the task buys more."
        return ""


def _local_row(tolerance: Tolerance, size: float) -> list[str]:
    if not tolerance.margins:
        return ["not linearised", *[number(None)] * 7]
    m = tolerance.margins[0]
    state = ("stable" if m.stable else "unstable") + " (estimate)" * (not m.smooth)
    gain = f"{m.gain[0]:.2f} to {number(m.gain[1]) if m.gain[1] < 1e6 else 'any'}" if m.stable else number(None)
    figures = m.phase, m.delay / size, m.disk, m.peak_sensitivity, tolerance.least_disk
    radius = m.summary()["pole_radius"]
    return [state, f"1 - {1 - radius:.1g}" if 0 < 1 - radius < 1e-4 else number(radius, 5), gain, *map(number, figures)]


def _sampled_row(found: Stress) -> list[str]:
    cycle = found.limit_cycle
    return [
        f"amplitude {number(cycle[1])} after a step of {number(cycle[0])}" if cycle else "none found",
        f"from a step of {number(found.diverges_from)}" if found.diverges_from else "none found",
        number(found.gain_limit) if found.gain_limit <= 100 else "above 100",
    ]


def _pictures(nominal: Mapping[str, Margins], styles: Mapping[str, Any]) -> list[Picture]:
    def bode(part: Any, level: float, limits: tuple[float, float]) -> Any:
        def draw(axes: Any) -> None:
            for name, m in nominal.items():
                shown = m.frequencies >= m.frequencies[-1] / 2000
                axes.semilogx(m.frequencies[shown], part(m.response[shown]), **styles[name])
            axes.axhline(level, color="k", linewidth=0.7)
            axes.set_ylim(*limits)

        return draw

    def phase(values: Any) -> Any:
        degrees = np.degrees(np.angle(-values)) - 180
        return np.where(np.abs(np.diff(degrees, prepend=degrees[0])) > 180, np.nan, degrees)

    def poles(axes: Any) -> None:
        angle = np.linspace(0, 2 * np.pi, 200)
        axes.plot(np.cos(angle), np.sin(angle), "k", linewidth=0.7)
        for name, m in nominal.items():
            axes.plot(m.poles.real, m.poles.imag, "x", markersize=5, **styles[name])
        axes.set(xlim=(-1.7, 1.7), ylim=(-1.1, 1.1), aspect="equal")

    gain, hertz = bode(lambda values: 20 * np.log10(np.abs(values) + 1e-300), 0, (-50, 80)), "frequency (Hz)"
    return [
        picture("Bode plot: the loop's gain at rest, on the nominal plant.", gain, hertz, "gain (dB)"),
        picture("Bode plot: the loop's phase.", bode(phase, -180, (-360, 0)), hertz, "phase (degrees)"),
        picture("Closed-loop poles. Those inside the circle are stable.", poles, "real part", "imaginary part"),
    ]


def margins_section(found: Mapping[str, Tolerance], dt: float, styles: Mapping[str, Any] | None = None) -> Section:
    """What linearisation proves, and what simulation sampled, for each controller."""
    size, unit = time_unit(100 * dt)
    styles = styles or {name: {"label": literal(name), "color": colour(i)} for i, name in enumerate(found)}
    header = ["Controller", "At rest", "Largest pole", "Gain factor", "Phase (°)", f"Delay ({unit})", "Disk"]
    header += ["Peak sensitivity", "Least disk of any variant"]
    width = len(header) - all(len(t.margins) < 2 for t in found.values())
    rows = [[name, *_local_row(t, size)][:width] for name, t in found.items()]
    sampled = {name: t.stress for name, t in found.items() if t.stress}
    nominal = {name: t.margins[0] for name, t in found.items() if t.margins}
    blocks = [
        "Proved, but only locally: these are the margins of the loop linearised at rest, with ideal timing, so they "
        "hold for small signals that reach no limit. The loop stays stable for any one of: a gain within the factors, "
        "that much more phase lag, or that much more delay. The disk margin covers gain and phase together; 0.5 "
        "allows a gain of 0.6 to 1.67, or 28°. A law with a kink at rest has no linearisation, so its row is an "
        "estimate and proves nothing.",
        Grid("Margins at rest", header[:width], rows),
        *(f"{name} was not linearised: {t.why}" for name, t in found.items() if t.why),
        *([_pictures(nominal, styles)] if nominal else []),
    ]
    if not (tried := next(iter(sampled.values()), None)):
        return Section("Margins", [*blocks, "Without a task of steps, large signals were not searched for failures."])
    blocks += [
        f"Only sampled: {tried.runs} long runs of each controller on the nominal plant with ideal timing, with steps "
        f"from {number(tried.tried[0])} to {number(tried.tried[1])}, which goes well beyond the task. Finding no "
        "failure does not prove that there is none.",
        Grid(
            "Failures found by simulation",
            ["Controller", "Limit cycle", "Divergence", "Gain factor at which a small step no longer dies down"],
            [[name, *_sampled_row(one)] for name, one in sampled.items()],
        ),
    ]
    return Section("Margins", blocks)

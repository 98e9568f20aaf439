"""The parts of a closed-loop report that give each controller's stability margins."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fuzzyctl._display import literal, margin, number
from fuzzyctl.analysis import Margins, Stress
from fuzzyctl.analysis.robustness import Robustness
from fuzzyctl.loop import Array
from fuzzyctl.report.drawing import Style, colour, picture, plain_ticks
from fuzzyctl.report.page import Content, Picture, ReportSection, ReportTable, frequency_unit, time_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABEL = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}


def gain_range(m: Margins) -> str:
    """The factors on the loop's gain between which it is stable."""
    return f"{m.gain[0]:.2f} to {number(m.gain[1]) if m.gain[1] < 1e6 else 'any'}" if m.stable else number(None)


def _local_row(robustness: Robustness, size: float) -> list[str]:
    if (m := robustness.margins) is None:
        return ["not linearised", *[number(None)] * 8]
    state = m.status if m.smooth else f"{m.status} (estimate)"
    figures = number(m.phase), number(m.delay / size), margin(m.disk), number(m.peak_sensitivity)
    radius = f"1 - {1 - m.pole_radius:.1g}" if 0 < 1 - m.pole_radius < 1e-4 else number(m.pole_radius, 5)
    return [state, radius, gain_range(m), *figures, margin(robustness.least_disk), robustness.where]


def _sampled_row(found: Stress) -> list[str]:
    cycle = found.limit_cycle
    return [
        f"amplitude {number(cycle[1])} after a step of {number(cycle[0])}" if cycle else "none found",
        f"from a step of {number(found.diverges_from)}" if found.diverges_from else "none found",
        "above 100" if found.gain_limit > 100 else number(found.gain_limit),
    ]


class _Mark(NamedTuple):
    """A margin in a Bode plot: a bar from the line of instability to the loop's own value."""

    frequency: float
    value: float
    label: str


def _marks(m: Margins | None) -> tuple[list[_Mark], list[_Mark]]:
    """The gain margins and the phase margin of a single loop, each at the frequency that sets it."""
    if m is None or not m.stable or m.response.size > m.frequencies.size:
        return [], []
    loop = m.response.ravel()

    def frequency(point: complex) -> float:
        return float(m.frequencies[np.abs(np.log(loop / point + 1e-300)).argmin()])

    factors = (factor for factor in m.gain if 1e-6 < factor < 1e6)
    gains = [
        _Mark(frequency(-1 / own), -20 * np.log10(own), f"gain \N{MULTIPLICATION SIGN} {number(own)}")
        for own in factors
    ]
    if not np.isfinite(m.phase):
        return gains, []
    return gains, [_Mark(frequency(-np.exp(1j * np.radians(m.phase))), m.phase - 180, f"{number(m.phase)}°")]


def _pictures(nominal: Mapping[str, Margins], styles: Mapping[str, Style], subject: str) -> list[Picture]:
    def bode(
        part: Callable[[Array], Array], level: float, limits: tuple[float, float], marks: Sequence[_Mark]
    ) -> Callable[["Axes"], None]:
        def draw(axes: "Axes") -> None:
            for name, m in nominal.items():
                shown = m.frequencies >= m.frequencies[-1] / 2000
                for loop, gains in enumerate(m.response.reshape(shown.size, -1).T):
                    (line,) = axes.semilogx(m.frequencies[shown], part(gains[shown]), **styles[name])
                    if loop:
                        line.set(label=None, linestyle=(0, (2 + 3 * loop, 2)))
            axes.axhline(level, color="k", linewidth=0.7)
            for hertz, value, label in marks:
                axes.plot([hertz] * 2, [level, value], "k_-", linewidth=1.6, zorder=4)
                place = (hertz, (level + value) / 2)
                axes.annotate(
                    label, place, (-4, 0), textcoords="offset points", ha="right", va="center", bbox=_LABEL, zorder=5
                )
            axes.set_ylim(*limits)
            plain_ticks(axes.xaxis)

        return draw

    def phase(values: Array) -> Array:
        degrees = np.degrees(np.angle(-values)) - 180
        return np.where(np.abs(np.diff(degrees, prepend=degrees[0])) > 180, np.nan, degrees)

    def poles(axes: "Axes") -> None:
        angle = np.linspace(0, 2 * np.pi, 200)
        axes.plot(np.cos(angle), np.sin(angle), "k", linewidth=0.7)
        for name, m in nominal.items():
            axes.plot(m.poles.real, m.poles.imag, "x", markersize=5, **styles[name])
        axes.set(xlim=(-1.7, 1.7), ylim=(-1.1, 1.1), aspect="equal")

    gain_marks, phase_marks = _marks(nominal.get(subject))
    gain = bode(lambda values: 20 * np.log10(np.abs(values) + 1e-300), 0, (-50, 80), gain_marks)
    hertz = f"frequency ({frequency_unit()})"
    of_gain = f" The bars are the gain margins of {subject}." if gain_marks else ""
    of_phase = f" The bar is the phase margin of {subject}." if phase_marks else ""
    return [
        picture(f"Bode plot: the loop's gain at rest, on the nominal plant.{of_gain}", gain, hertz, "gain (dB)"),
        picture(
            f"Bode plot: the loop's phase.{of_phase}",
            bode(phase, -180, (-360, 0), phase_marks),
            hertz,
            "phase (degrees)",
        ),
        picture("Closed-loop poles. Those inside the circle are stable.", poles, "real part", "imaginary part"),
    ]


def _by_loop(nominal: Mapping[str, Margins], inputs: Sequence[str]) -> list[Content]:
    text = (
        "The loops are broken at the plant's inputs. The disk margin above, which the task requires, lets all of them "
        "change together, each in its own way. The other figures are the worst of one loop at a time, with the others "
        f"closed. In the Bode plots the solid lines are at {inputs[0]}, and later inputs have longer dashes."
    )
    rows = [[name, *map(margin, (*m.loop_disks, m.disk))] for name, m in nominal.items() if m.stable]
    return [
        text,
        ReportTable(
            "Disk margins, on the nominal plant",
            ["Controller", *(f"{name} alone" for name in inputs), "All together"],
            rows,
        ),
    ]


def margins_section(
    found: Mapping[str, Robustness],
    dt: float,
    styles: Mapping[str, Style] | None = None,
    inputs: Sequence[str] = (),
    subject: str = "",
) -> ReportSection:
    """What linearisation proves and simulation sampled, for each controller. The `subject`'s margins are drawn."""
    size, unit = time_unit(100 * dt)
    styles = styles or {
        name: Style(label=literal(name), color=colour(i), linewidth=1.4, zorder=2) for i, name in enumerate(found)
    }
    header = ["Controller", "At rest", "Largest pole", "Gain factor", "Phase (°)", f"Delay ({unit})", "Disk"]
    header.append("Peak sensitivity")
    if any(t.where for t in found.values()):
        header += ["Least disk in the task", "Where"]
    rows = [[name, *_local_row(t, size)][: len(header)] for name, t in found.items()]
    sampled = {name: t.stress for name, t in found.items() if t.stress}
    nominal = {name: t.margins for name, t in found.items() if t.margins}
    blocks: list[Content] = [
        "Proved, but only locally: these are the margins of the loop linearised at rest, with ideal timing, so they "
        "hold for small signals that reach no limit. The loop stays stable for any one of: a gain within the factors, "
        "that much more phase lag, or that much more delay. The disk margin covers gain and phase together; 0.5 "
        "allows a gain of 0.6 to 1.67, or 28°. A law with a kink at rest has no linearisation, so its row is an "
        "estimate and proves nothing. A law that was seen to run away in its task gets no margins. A "
        "plant that sticks is linearised while it slides.",
        ReportTable("Margins at rest, on the nominal plant", header, rows, worded=[9]),
        *(_by_loop(nominal, inputs) if len(inputs) > 1 else []),
        *(f"{name} was not linearised: {t.why}" for name, t in found.items() if t.why),
        *([_pictures(nominal, styles, subject or next(iter(found)))] if nominal else []),
    ]
    if not (tried := next(iter(sampled.values()), None)):
        return ReportSection(
            "Margins", [*blocks, "Without a task of steps, large signals were not searched for failures."]
        )
    blocks += [
        f"Only sampled: {tried.runs} long runs of each controller on the nominal plant with ideal timing, with steps "
        f"from {number(tried.tried[0])} to {number(tried.tried[1])}, which goes well beyond the task. Finding no "
        "failure does not prove that there is none.",
        ReportTable(
            "Failures found by simulation",
            ["Controller", "Limit cycle", "Divergence", "Gain factor at which a small step no longer dies down"],
            [[name, *_sampled_row(one)] for name, one in sampled.items()],
        ),
    ]
    return ReportSection("Margins", blocks)

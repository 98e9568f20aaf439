"""The figures of a closed-loop comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._display import literal, number
from fuzzyctl.loop import Array, Controller, FuzzyController, Trace, limit_rows
from fuzzyctl.report.comparison import Comparison, Entry
from fuzzyctl.report.drawing import STYLE, Style, busy_until, colour, picture, plain_ticks
from fuzzyctl.report.page import Picture, time_unit, timed_in, with_unit
from fuzzyctl.task import Kind

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_OVERSHOOT = 1000  # percent
_PAST_SETTLING = 1.2
_BEYOND_CALM = 0.15  # of the span of the loops that settle
_FRAMES = 9
_PANEL_INCHES = (5.6, 2.4)
_LEGEND_INCHES = 0.9
_SURFACE_POINTS = 121
_SURFACE_TICKS = 4
_LINEAR_OVERSHOOT = 20  # percent, up to which the axis is not logarithmic


def line_styles(comparison: Comparison) -> dict[str, Style]:
    """One line style for each entry, the same in every figure; the subject stands out."""
    subject = comparison.subject
    order = sorted(comparison.entries, key=lambda entry: (entry is not subject, entry.origin != "tuned"))
    return {
        entry.name: {
            "label": literal(entry.name),
            "color": colour(order.index(entry)),
            "linewidth": 2.2 if entry is subject else 1.2,
            "zorder": 3 if entry is subject else 2,
        }
        for entry in comparison.entries
    }


def _columns(signal: Array) -> Array:
    return signal.reshape(len(signal), -1)


@dataclass(frozen=True)
class _SignalPlot:
    """One signal of every controller over time, with any settling `band` and `bounds`."""

    name: str
    x_label: str
    y_label: str
    lines: Sequence[tuple[Array, Array, Style]]
    settles: Sequence[bool]
    band: tuple[float, float] | None = None
    bounds: Sequence[float] = ()
    is_command: bool = False

    def _span(self) -> tuple[float, float]:
        """Of the loops that settle, or else of the calmer half, so that one which runs away flattens no other."""
        signals = [values[np.isfinite(values)] for _, values, _ in self.lines]
        swings = np.array([np.ptp(values) for values in signals])
        is_calm = self.settles if any(self.settles) else swings <= np.median(swings)
        shown = np.hstack([*compress(signals, is_calm), *(self.band or ())])
        return float(shown.min()), float(shown.max())

    def draw(self, axes: "Axes") -> None:
        for t, values, style in self.lines:
            axes.plot(t, values, drawstyle="steps-post" if self.is_command else "default", **style)
        if self.band:
            axes.axhspan(*self.band, color="#d9dee4", linewidth=0)
        low, high = axes.get_ylim()
        least, most = self._span()
        if room := _BEYOND_CALM * (most - least):
            low = max(low, least - room)
            high = min(high, most + room)
        for bound in filter(np.isfinite, self.bounds):
            axes.axhline(bound, color="k", linewidth=0.8, linestyle="--")
            low = min(low, bound - 0.05 * (high - low))
            high = max(high, bound + 0.05 * (high - low))
        axes.set_ylim(low, high)


def _case_title(comparison: Comparison, case: str) -> str:
    channels = comparison.problem.channels
    size, kind, channel, stimulus = comparison.cases[case]
    start = number(_columns(comparison.subject.examples[case].tracked_y)[0, 0], 4)
    if stimulus and stimulus.disturbance:
        first, last = comparison.subject.examples[case].disturbances[stimulus.disturbance][[0, -1]]
        return f"{stimulus.disturbance} goes from {number(first, 4)} to {number(last, 4)}, at {start}"
    if kind is Kind.START:
        return "The farthest start"
    if stimulus:
        return "The profile"
    if kind is Kind.UPSET:
        return f"The largest upset {f'at {start}' if channels.is_single else f'on {channels.inputs[channel]}'}"
    place = f"from {start}" if channels.is_single else f"in {channels.track[channel]}"
    return f"A {kind.name.lower()} of {number(size)} {place}"


def _panels(comparison: Comparison, case: str) -> Iterator[_SignalPlot]:
    """Each output and each command in one case. In upsets and moves, an unbounded tracked output shows its error."""
    task = comparison.problem.task
    channels = comparison.problem.channels
    units = comparison.units
    step, kind, _, stimulus = comparison.cases[case]
    traces = [entry.examples[case] for entry in comparison.entries]
    settled = comparison.problem.metrics(comparison.subject.examples[case]).settling_time
    end = float(np.median([busy_until(trace) for trace in traces]))
    if end < settled < np.inf:  # The controller that is judged is shown until it has settled, however slow it is.
        end = min(_PAST_SETTLING * settled, float(traces[0].t[-1]))
    traces = [trace.until(end) for trace in traces]
    size, unit = time_unit(end)
    time = f"time ({unit})"
    styles = line_styles(comparison).values()
    settles = [entry.score.all_settled for entry in comparison.entries]
    plain_names = {"y": "output", "u": "command"}

    def lines(signals: Sequence[Array], column: int) -> list[tuple[Array, Array, Style]]:
        return [
            (trace.t / size, _columns(signal)[:, column], style)
            for trace, signal, style in zip(traces, signals, styles, strict=True)
        ]

    for i, output in enumerate(channels.outputs):
        name = plain_names.get(output, output)
        bounds = task.bounds.get(output, ())
        shown = lines([trace.y for trace in traces], i)
        band = None
        if i in channels.tracked and kind is Kind.STEP:
            target = _columns(traces[0].r)[-1, channels.tracked.index(i)]
            width = float(task.bands(np.array(step)))
            band = (target - width, target + width)
        elif i in channels.tracked and not bounds and kind is not Kind.START:
            name = "error" if output in plain_names else f"error of {name}"
            shown = lines([trace.r - trace.tracked_y for trace in traces], channels.tracked.index(i))
        yield _SignalPlot(name, time, with_unit(name, units.outputs[i]), shown, settles, band, bounds)
    for name in (name for name in traces[0].states if name in task.bounds and name not in channels.outputs):
        yield _SignalPlot(
            name, time, name, lines([trace.states[name] for trace in traces], 0), settles, None, task.bounds[name]
        )
    if stimulus and kind is not Kind.START:
        name = stimulus.disturbance or "reference"
        cause = traces[0].disturbances.get(stimulus.disturbance, traces[0].r)
        black = Style(label=f"_{name}", color="k", linewidth=1.5, zorder=2)
        yield _SignalPlot(name, time, name, [(traces[0].t / size, cause, black)], [True])
    for i, command in enumerate(channels.inputs):
        name = plain_names.get(command, command)
        shown = lines([trace.u for trace in traces], i)
        yield _SignalPlot(name, time, with_unit(name, units.inputs[i]), shown, settles, is_command=True)


def responses(comparison: Comparison, case: str) -> list[Picture]:
    """Every output and every command, of every controller, in one case."""
    pictures = []
    for panel in _panels(comparison, case):
        caption = f"{_case_title(comparison, case)}: {panel.name}."
        if panel.band:
            caption += " The grey strip is the settling band."
        if panel.bounds:
            caption += " The dashed lines are its bounds."
        pictures.append(picture(caption, panel.draw, panel.x_label, panel.y_label))
    return pictures


def response_figure(comparison: Comparison) -> "Figure":
    """The same for the task's largest cases in one pyplot figure, with a column for each."""
    import matplotlib.pyplot as plt

    with timed_in(comparison.units.time):
        columns = {case: list(_panels(comparison, case)) for case in comparison.largest_cases}
    n_rows = max(map(len, columns.values()))
    width, height = _PANEL_INCHES
    inches = (width * len(columns), height * n_rows + _LEGEND_INCHES)
    with plt.rc_context(STYLE):
        figure, grid = plt.subplots(
            n_rows, len(columns), sharex="col", squeeze=False, figsize=inches, layout="constrained"
        )
        for column, (case, panels) in zip(grid.T, columns.items(), strict=True):
            column[0].set_title(literal(_case_title(comparison, case)))
            column[-1].set_xlabel(literal(panels[-1].x_label))
            for axes in column[: -len(panels)]:
                axes.set_axis_off()
            for axes, panel in zip(column[-len(panels) :], panels, strict=True):
                panel.draw(axes)
                axes.set_ylabel(literal(panel.y_label))
        figure.legend(*grid[-1, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4 * len(columns))
    return figure


def against_step_size(comparison: Comparison) -> list[Picture]:
    """Settling time at nominal gain, and overshoot in the held-out cases."""
    entries = comparison.entries
    styles = line_styles(comparison)
    nominal = comparison.subject.by_size
    if nominal is None:
        return []
    sizes = np.abs(nominal.column("step"))
    size, unit = time_unit(comparison.problem.task.duration)

    def logarithmic(axes: "Axes") -> None:
        if sizes[-1] >= 20 * sizes[0]:
            axes.set_xscale("log")
            plain_ticks(axes.xaxis)

    def settling(axes: "Axes") -> None:
        for entry in entries:
            assert entry.by_size is not None
            axes.plot(sizes, entry.by_size.column("settling_time") / size, **styles[entry.name])
        axes.plot(sizes, nominal.minimum_time / size, "k--", linewidth=1, label="minimum time", zorder=4)
        slowest = [entry.score.column("settling_time").max() for entry in entries if entry.score.all_settled]
        logarithmic(axes)
        axes.set_ylim(0, min(1.05 * max(slowest, default=np.inf) / size, axes.get_ylim()[1]))

    def overshoot(axes: "Axes") -> None:
        for entry in entries:
            steps, values = (np.abs(entry.score.of(Kind.STEP).column(name)) for name in ("step", "overshoot"))
            worst = np.argsort(-values)[:400]
            axes.plot(steps[worst], np.minimum(values[worst], _MOST_OVERSHOOT), ".", markersize=3, **styles[entry.name])
        logarithmic(axes)
        if axes.dataLim.y1 > _LINEAR_OVERSHOOT:
            axes.set_yscale("symlog", linthresh=1)
            plain_ticks(axes.yaxis)
        axes.set_ylim(-0.02 * min(max(axes.dataLim.y1, 0.1), 2.5), None)

    channels = comparison.problem.channels
    x = with_unit("size of step", comparison.units.output)
    caption = "Settling time on the nominal plant, without noise or timing faults. A gap is where it never settles."
    if len(channels.tracked) > 1:
        caption += f" The step is in {channels.track[0]}."
    return [
        picture(caption, settling, x, f"settling time ({unit})"),
        picture(f"Overshoot in the held-out cases, drawn up to {_MOST_OVERSHOOT}%.", overshoot, x, "overshoot (%)"),
    ]


def _commands(law: FuzzyController, e: Array, de: Array, start: float) -> Array:
    """The command at each (e, de), with the reference, the integral and the last command at rest."""
    values = {"e": e, "de": de, "de_dt": de / law.dt, "r": np.full(e.shape, start), "y": start - e}
    x = np.stack([values.get(name, np.zeros(e.shape)) for name in law.signals], axis=-1) * law.gains
    outputs = law.system.where_fired(x.reshape(-1, x.shape[-1])).reshape(*e.shape, -1) * law.output_gains
    factors = {"u": np.ones(e.shape), "du": np.ones(e.shape), "kp": e, "ki": e * law.dt, "kd": de / law.dt}
    u = law.bias + law.kp * factors["kp"] + law.ki * factors["ki"] + law.kd * factors["kd"]
    for i, role in enumerate(law.roles):
        u += outputs[..., i] * factors[role]
    return np.clip(u, *limit_rows(law.limits, 1)[0])


def _as_fuzzy(controller: Controller) -> FuzzyController | None:
    law = controller.unfiltered
    if hasattr(law, "to_fuzzy"):
        law = law.to_fuzzy()
    return law if isinstance(law, FuzzyController) and law.system.n_rules > 1 else None


def _surface(comparison: Comparison, entry: Entry, law: FuzzyController, path: Trace) -> Picture:
    errors = path.r - path.y
    changes = -np.diff(path.y, prepend=path.y[0])
    units = comparison.units
    wide, high = (1.15 * np.abs(values).max() or 1.0 for values in (errors, changes))
    e, de = np.meshgrid(*(np.linspace(-extent, extent, _SURFACE_POINTS) for extent in (wide, high)))
    u = _commands(law, e, de, comparison.problem.scales.origin)

    def draw(axes: "Axes") -> None:
        from matplotlib.colors import CenteredNorm

        image = axes.imshow(u, "coolwarm", CenteredNorm(law.bias), origin="lower", extent=(-wide, wide, -high, high))
        image.set_interpolation("none")
        axes.plot(errors, changes, "k.-", linewidth=0.9, markersize=3)
        axes.set_aspect("auto")
        axes.grid(False)
        axes.locator_params(axis="x", nbins=_SURFACE_TICKS)
        axes.figure.colorbar(image, label=literal(with_unit("command", units.input)))

    caption = entry.name
    if "u_prev" in law.signals or law.cu:
        caption += " with the last command at rest"
    if entry.controller.unfiltered is not entry.controller:
        caption += ", before its filters"
    caption += ". The line is its path through the largest example."
    return picture(caption, draw, with_unit("error e", units.output), with_unit("change de per sample", units.output))


def surfaces(comparison: Comparison) -> list[Picture]:
    """Each fuzzy controller's command over (e, de), with its own path through one step."""
    found = []
    for entry in comparison.entries:
        law = _as_fuzzy(entry.controller)
        path = entry.examples["step"] if entry.origin == "one step" else entry.largest
        if law and not path.metrics().diverged:
            found.append(_surface(comparison, entry, law, path))
    return found


def frames(comparison: Comparison) -> list[Picture]:
    """The plant under the verdict's controller at even times through its largest example, if it can be drawn."""
    plant = comparison.problem.plant
    subject = comparison.subject
    run = subject.largest
    if not np.isfinite(run.y).all() or not plant.drawing(_columns(run.y)[0]):
        return []
    end = min(comparison.problem.metrics(run).settling_time, busy_until(run))
    samples = np.searchsorted(run.t, np.linspace(0, end, _FRAMES)).clip(max=run.t.size - 1)
    size, unit = time_unit(end)
    drawings = [plant.drawing(_columns(run.y)[k]) for k in samples]
    height = 1.15 * np.ptp(np.vstack([line for lines in drawings for line in lines])[:, 1])

    def overlaid(axes: "Axes") -> None:
        for i, lines in enumerate(drawings):
            for line in lines:
                axes.plot(*line.T, color=colour(0), linewidth=2, alpha=0.2 + 0.8 * i / (_FRAMES - 1))
        axes.set_aspect("equal", adjustable="datalim")

    def strip(axes: "Axes") -> None:
        for i, lines in enumerate(drawings):
            for line in lines:
                axes.plot(line[:, 0], line[:, 1] - i * height, color=colour(0), linewidth=1.6)
        axes.set_yticks(-height * np.arange(_FRAMES), [number(t / size) for t in run.t[samples]])
        axes.set_aspect("equal", adjustable="datalim")

    caption = f"The plant under {subject.name} in its largest example, to scale"
    return [
        picture(f"{caption}: one frame under another.", strip, "horizontal position", f"time ({unit})"),
        picture(
            "The same frames on top of each other. Later ones are darker.", overlaid, "horizontal position", "height"
        ),
    ]

"""The figures of a closed-loop comparison."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._display import literal, number
from fuzzyctl.loop import Array, Controller, FuzzyController, Trace, limit_rows
from fuzzyctl.report.comparison import Comparison, Entry
from fuzzyctl.report.drawing import Style, busy_until, colour, picture, plain_ticks
from fuzzyctl.report.page import Picture, time_unit, with_unit
from fuzzyctl.task import Kind

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_OVERSHOOT = 1000  # percent
_SHOWN_ERRORS = 3  # times the median of the controllers' peak errors
_SURFACE_POINTS = 121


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


def responses(comparison: Comparison, example: str) -> list[Picture]:
    """The output and the command of every controller in one of the examples. Upsets and moves show the error."""
    if not comparison.problem.channels.is_single:
        return list(channel_responses(comparison, example, list(line_styles(comparison).values())))
    problem, traces = comparison.problem, [entry.examples[example] for entry in comparison.entries]
    start, target, is_step = traces[0].y[0], traces[0].r[-1], example.endswith("step")
    end = float(np.median([busy_until(trace) for trace in traces]))
    size, unit = time_unit(end)
    shown = [(trace.until(end), style) for trace, style in zip(traces, line_styles(comparison).values(), strict=True)]

    def output(axes: "Axes") -> None:
        band = float(problem.task.bands(target - start))
        axes.axhspan(target - band, target + band, color="#d9dee4", linewidth=0)
        for trace, style in shown:
            axes.plot(trace.t / size, trace.y, **style)
        low, high = sorted(start + (target - start) * np.array([-0.3, 2.0]))
        axes.set_ylim(max(axes.get_ylim()[0], low), min(axes.get_ylim()[1], high))

    def error(axes: "Axes") -> None:
        for trace, style in shown:
            axes.plot(trace.t / size, trace.r - trace.y, **style)
        reach = _SHOWN_ERRORS * np.nanmedian([np.abs(trace.r - trace.y).max() for trace, _ in shown])
        if reach > 0:
            axes.set_ylim(max(axes.get_ylim()[0], -reach), min(axes.get_ylim()[1], reach))

    def command(axes: "Axes") -> None:
        for trace, style in shown:
            axes.step(trace.t / size, trace.u, where="post", **style)

    time, units = f"time ({unit})", comparison.units
    what = f"a {'step' if is_step else 'move'} of {number(target - start)} from {number(start, 4)}"
    if example == "upset":
        what = f"the largest upset at {number(start, 4)}"
    first = f"The error in {what}.", error, time, with_unit("error", units.output)
    if is_step:
        first = (
            f"Response to {what}. The grey strip is the settling band.",
            output,
            time,
            with_unit("output", units.output),
        )
    return [picture(*first), picture(f"The command in {what}.", command, time, with_unit("command", units.input))]


def against_step_size(comparison: Comparison) -> list[Picture]:
    """Settling time at nominal gain, and overshoot in the held-out cases."""
    entries, styles, nominal = comparison.entries, line_styles(comparison), comparison.subject.by_size
    if nominal is None:
        return []
    sizes, (size, unit) = np.abs(nominal.column("step")), time_unit(comparison.problem.task.duration)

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
        axes.set_yscale("symlog", linthresh=1)
        plain_ticks(axes.yaxis)
        axes.set_ylim(-0.05, None)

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
    errors, changes, units = path.r - path.y, -np.diff(path.y, prepend=path.y[0]), comparison.units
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
        law, path = _as_fuzzy(entry.controller), entry.examples["step"] if entry.origin == "one step" else entry.largest
        if law and not path.metrics().diverged:
            found.append(_surface(comparison, entry, law, path))
    return found


if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FRAMES = 9
_SHOWN = 3.0  # times the median of the controllers' swings, so that one which runs away does not flatten the rest


def _columns(signal: Array) -> Array:
    return signal.reshape(len(signal), -1)


def _what(comparison: Comparison, example: str, trace: Trace) -> str:
    channels = comparison.problem.channels
    kind, _, place = example.rpartition("_")
    if example.startswith("upset"):
        return f"The largest upset on {channels.inputs[int(place) - 1 if kind else 0]}"
    moves = np.ravel(trace.r[-1] - trace.tracked_y[0])
    moved = int(np.abs(moves).argmax())
    return f"A {'move' if example.startswith('move') else 'step'} of {number(moves[moved])} in {channels.track[moved]}"


def _lines(
    shown: Sequence[tuple[Array, Array, Style]],
    band: tuple[float, float] | None,
    bounds: Sequence[float],
    *,
    held: bool,
) -> Callable[["Axes"], None]:
    def draw(axes: "Axes") -> None:
        for t, values, style in shown:
            axes.plot(t, values, drawstyle="steps-post" if held else "default", **style)
        if band:
            axes.axhspan(*band, color="#d9dee4", linewidth=0)
        start, reach = shown[0][1][0], _SHOWN * np.nanmedian([np.ptp(values) for _, values, _ in shown])
        if not held and reach > 0:
            axes.set_ylim(max(axes.get_ylim()[0], start - reach), min(axes.get_ylim()[1], start + reach), auto=True)
        for bound in filter(np.isfinite, bounds):
            axes.axhline(bound, color="k", linewidth=0.8, linestyle="--")
            axes.set_ylim(
                min(axes.get_ylim()[0], bound - 0.05 * abs(bound - start)),
                max(axes.get_ylim()[1], bound + 0.05 * abs(bound - start)),
            )

    return draw


def channel_responses(comparison: Comparison, example: str, styles: Sequence[Style]) -> Iterator[Picture]:
    """Every output and every command, of every controller, in one of the examples."""
    task, channels, units = comparison.problem.task, comparison.problem.channels, comparison.units
    traces = [entry.examples[example] for entry in comparison.entries]
    end, what = float(np.median([busy_until(trace) for trace in traces])), _what(comparison, example, traces[0])
    size, unit = time_unit(end)
    parts, time = list(zip((trace.until(end) for trace in traces), styles, strict=True)), f"time ({unit})"
    targets = dict(zip(channels.tracked, np.ravel(traces[0].r[-1]).tolist(), strict=True))
    band = float(task.bands(np.abs(traces[0].r[-1] - traces[0].tracked_y[0]).max()))
    for i, name in enumerate(channels.outputs):
        strip, bounds = (targets[i] - band, targets[i] + band) if i in targets else None, task.bounds.get(name, ())
        lines = [(part.t / size, _columns(part.y)[:, i], style) for part, style in parts]
        caption = f"{what}: {name}."
        if strip and "step" in example:
            caption += " The grey strip is the settling band."
        if bounds:
            caption += " The dashed lines are its bounds."
        yield picture(caption, _lines(lines, strip, bounds, held=False), time, with_unit(name, units.outputs[i]))
    for j, name in enumerate(channels.inputs):
        lines = [(part.t / size, _columns(part.u)[:, j], style) for part, style in parts]
        yield picture(f"{what}: {name}.", _lines(lines, None, (), held=True), time, with_unit(name, units.inputs[j]))


def frames(comparison: Comparison) -> list[Picture]:
    """The plant under the verdict's controller at even times through its largest example, if it can be drawn."""
    plant, subject = comparison.problem.plant, comparison.subject
    run = subject.largest
    if not np.isfinite(run.y).all() or not plant.drawing(_columns(run.y)[0]):
        return []
    end = min(comparison.problem.metrics(run).settling_time, busy_until(run))
    samples, (size, unit) = (
        np.searchsorted(run.t, np.linspace(0, end, _FRAMES)).clip(max=run.t.size - 1),
        time_unit(end),
    )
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
        picture(f"{caption}: one frame under another.", strip, y=f"time ({unit})"),
        picture("The same frames on top of each other. Later ones are darker.", overlaid),
    ]

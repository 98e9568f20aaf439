"""The figures of a loop with several channels: a panel for each, and the plant frame by frame."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl.loop import Array, Trace
from fuzzyctl.report._comparison import Comparison
from fuzzyctl.report._drawing import Style, busy_until, colour, picture
from fuzzyctl.report._page import Picture, number, time_unit, with_unit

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

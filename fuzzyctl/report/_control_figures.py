"""The figures of a closed-loop comparison."""

from typing import Any

import numpy as np

from fuzzyctl.design import Cases, Sketch
from fuzzyctl.loop import Array, Controller, FuzzyController, Trace, limit_rows
from fuzzyctl.report._comparison import Comparison, Entry
from fuzzyctl.report._drawing import colour, literal, picture
from fuzzyctl.report._page import Picture, number, time_unit


def with_unit(name: str, unit: str) -> str:
    """An axis label."""
    return f"{name} ({unit})" if unit else name


def line_styles(comparison: Comparison) -> list[dict[str, Any]]:
    """One line style for each entry, the same in every figure; the subject stands out."""
    order = sorted(comparison.entries, key=lambda entry: (entry is not comparison.subject, entry.origin != "tuned"))
    return [
        {
            "label": literal(entry.name),
            "color": colour(order.index(entry)),
            "linewidth": 2.2 if entry is comparison.subject else 1.2,
            "zorder": 3 if entry is comparison.subject else 2,
        }
        for entry in comparison.entries
    ]


def responses(comparison: Comparison, traces: list[Trace], step: float) -> list[Picture]:
    """The output and the command of every controller for one step."""
    problem = comparison.problem
    times = [problem.metrics(trace).settling_time for trace in traces]
    end = min(1.6 * float(np.median(times)) + 4 * problem.plant.dt, problem.task.duration)
    size, unit = time_unit(end)
    shown = [(trace.until(end), style) for trace, style in zip(traces, line_styles(comparison), strict=True)]

    def output(axes: Any) -> None:
        target, band = problem.start + step, float(problem.task.bands(np.array(step)))
        axes.axhspan(target - band, target + band, color="#d9dee4", linewidth=0)
        for trace, style in shown:
            axes.plot(trace.t / size, trace.y, **style)
        low, high = sorted(problem.start + step * np.array([-0.3, 2.0]))
        axes.set_ylim(max(axes.get_ylim()[0], low), min(axes.get_ylim()[1], high))

    def command(axes: Any) -> None:
        for trace, style in shown:
            axes.step(trace.t / size, trace.u, where="post", **style)

    what = f"a step of {number(step)}"
    return [
        picture(
            f"Response to {what} at nominal gain. The grey strip is the settling band.",
            output,
            f"time ({unit})",
            with_unit("output", comparison.output_unit),
        ),
        picture(f"Control effort for {what}.", command, f"time ({unit})", with_unit("command", comparison.input_unit)),
    ]


def against_step_size(comparison: Comparison) -> list[Picture]:
    """Settling time at nominal gain, and overshoot in the held-out cases."""
    problem, task = comparison.problem, comparison.problem.task
    sizes = np.geomspace(*task.steps, 120)
    cases = Cases.nominal(task.directions[0] * sizes)
    size, unit = time_unit(task.duration)
    styled = list(zip(comparison.entries, line_styles(comparison), strict=True))

    def settling(axes: Any) -> None:
        for entry, style in styled:
            times = [
                problem.metrics(trace).settling_time for trace in problem.traces(entry.controller, cases, clean=True)
            ]
            axes.plot(sizes, np.array(times) / size, **style)
        axes.plot(sizes, problem.minimum_times(cases.step) / size, "k--", linewidth=1, label="minimum time", zorder=4)
        slowest = [entry.score.column("settling_time").max() for entry in comparison.entries if entry.score.all_settled]
        axes.set(xscale="log", ylim=(0, min(1.05 * max(slowest, default=np.inf) / size, axes.get_ylim()[1])))

    def overshoot(axes: Any) -> None:
        for entry, style in styled:
            values = np.minimum(entry.score.column("overshoot"), 1000)
            axes.plot(np.abs(entry.score.cases.step), values, ".", markersize=3, rasterized=True, **style)
        axes.set_xscale("log")
        axes.set_yscale("symlog", linthresh=1)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set_ylim(-0.05, None)

    x = with_unit("size of step", comparison.output_unit)
    return [
        picture(
            "Settling time on the nominal plant, without noise or timing faults. A line is missing where the "
            "controller never settles.",
            settling,
            x,
            f"settling time ({unit})",
        ),
        picture("Overshoot in each held-out case, drawn up to 1000%.", overshoot, x, "overshoot (%)"),
    ]


def clusters(sketch: Sketch, unit: str) -> list[Picture]:
    """The teacher's samples by cluster, on linear and on logarithmic axes."""
    samples, centres = sketch.points, sketch.centres

    def draw(axes: Any) -> None:
        for i, centre in enumerate(centres):
            e, de = samples[sketch.labels == i, :2].T
            axes.plot(e, de, ".", markersize=2.5, color=colour(i), label=f"cluster {i + 1}", rasterized=True)
            axes.plot(*centre[:2], "o", markersize=9, color=colour(i), markeredgecolor="k", zorder=4)

    def draw_logarithmic(axes: Any) -> None:
        draw(axes)
        for setter, column in ((axes.set_xscale, 0), (axes.set_yscale, 1)):
            setter("symlog", linthresh=10 ** np.ceil(np.log10(np.abs(samples[:, column]).max() / 1000 + 1e-300)))
        axes.autoscale_view()

    folded = " Samples with e < 0 are mirrored." if sketch.student.mirrored else ""
    labels = with_unit("error e", unit), with_unit("change de per sample", unit)
    return [
        picture(f"The recorded samples, coloured by cluster; rings mark the centres.{folded}", draw, *labels),
        picture("The same on logarithmic axes, which show the small steps.", draw_logarithmic, *labels),
    ]


def _commands(law: FuzzyController, e: Array, de: Array, start: float) -> Array:
    """The command at each (e, de), with the reference, the integral and the last command at rest."""
    values = {"e": e, "de": de, "de_dt": de / law.dt, "r": np.full(e.shape, start), "y": start - e}
    x = np.stack([values.get(name, np.zeros(e.shape)) for name in law.signals], axis=-1) * law.gains
    outputs = law.system.where_fired(x.reshape(-1, x.shape[-1])).reshape(*e.shape, -1) * law.output_gains
    factors: dict[str, Any] = {"u": 1.0, "du": 1.0, "kp": e, "ki": e * law.dt, "kd": de / law.dt}
    u: Any = sum(outputs[..., i] * factors[role] for i, role in enumerate(law.roles))
    u += law.bias + sum(getattr(law, role) * factors[role] for role in ("kp", "ki", "kd"))
    return np.clip(u, *limit_rows(law.limits, 1)[0])


def _as_fuzzy(controller: Controller) -> FuzzyController | None:
    law = controller.core.to_fuzzy() if hasattr(controller.core, "to_fuzzy") else controller.core
    return law if isinstance(law, FuzzyController) else None


def surface(comparison: Comparison, entry: Entry, path: Trace) -> Picture | None:
    """A fuzzy controller's command over (e, de), with its own path through one step."""
    if (law := _as_fuzzy(entry.controller)) is None or path.metrics().diverged:
        return None
    errors, changes = path.r - path.y, -np.diff(path.y, prepend=path.y[0])
    reach = [1.15 * np.abs(values).max() or 1.0 for values in (errors, changes)]
    e, de = np.meshgrid(*(np.linspace(-extent, extent, 201) for extent in reach))
    u = _commands(law, e, de, comparison.problem.start)

    def draw(axes: Any) -> None:
        from matplotlib.colors import CenteredNorm

        extent = (-reach[0], reach[0], -reach[1], reach[1])
        image = axes.imshow(
            u, origin="lower", extent=extent, aspect="auto", cmap="coolwarm", norm=CenteredNorm(law.bias)
        )
        axes.plot(errors, changes, "k.-", linewidth=0.9, markersize=3)
        axes.grid(False)
        axes.figure.colorbar(image, label=literal(with_unit("command", comparison.input_unit)))

    last = " with the last command at rest" if "u_prev" in law.signals else ""
    last += ", before its filters" * (entry.controller.core is not entry.controller)
    return picture(
        f"{entry.name}{last}. The line is its path through a step of {number(errors[0])}.",
        draw,
        with_unit("error e", comparison.output_unit),
        with_unit("change de per sample", comparison.output_unit),
    )

"""Sweeps in a report."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._display import number, percent
from fuzzyctl.analysis import Sweep
from fuzzyctl.analysis.verdict import passing_sweep
from fuzzyctl.loop import Trace
from fuzzyctl.report.drawing import colour, picture
from fuzzyctl.report.page import Page, ReportSection, ReportTable, time_unit
from fuzzyctl.task.reach import left_out_sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def sweep_table(sweeps: Mapping[str, Sweep]) -> ReportTable:
    """Each controller's pass rate."""
    plan = next(iter(sweeps.values())).plan
    size, unit = time_unit(plan.task.duration)
    caption = "Sweep: a case passes if it settles"
    if plan.spec.settling_time < math.inf:
        caption += f" within {number(plan.spec.settling_time / size)} {unit}"
    if plan.spec.overshoot < math.inf:
        caption += f" with at most {plan.spec.overshoot:g}% overshoot"
    places = max(len(str(plan.n_cases)) - 2, 1)  # One failure never rounds away.
    rows = [
        [
            name,
            f"{s.passed:,} / {s.cases:,}",
            f"{s.pass_rate:.{places}%}",
            " to ".join(f"{end:.{places}%}" for end in s.interval),
            f"{s.cases - s.settled:,}",
            f"{s.diverged:,}",
            number(s.mean_settling_time / size),
            str(s.worst[0]["index"]),
        ]
        for name, s in sweeps.items()
    ]
    header = ["Controller", "Passed", "Pass rate", "95% interval", "Never settled", "Diverged"]
    return ReportTable(caption, [*header, f"Mean settling ({unit})", "Worst case"], rows)


def sweep_text(result: Sweep) -> str:
    """What a sweep varied."""
    plan = result.plan
    varied = [f"{name} from {low:g} to {high:g}" for name, (low, high) in plan.ranges.items()]
    varied += [f"{name} at {len(values)} values" for name, values in plan.levels.items()]
    cases = f"{result.cases:,} random cases of the task"
    if varied:
        cases += f", with {', '.join(varied)}"
    return (
        f"{cases}. The interval is "
        "Clopper and Pearson's. Any case runs again by its number, with fuzzyctl sweep --replay."
    )


def sweep_page(title: str, name: str, result: Sweep, traces: Mapping[int, Trace]) -> Page:
    """The report of one sweep, with the runs of some cases by their index."""
    size, unit = time_unit(result.plan.task.duration)
    keys = [key for key in result.worst[0] if key not in ("index", "seed", "passed", "settling_time", "overshoot")]
    rows = [
        [
            str(case["index"]),
            *(number(case[key] + 0.0, 4) for key in keys),  # The sum turns -0 into 0.
            number(case["settling_time"] / size) if case["settling_time"] < math.inf else "never",
            percent(case["overshoot"]) if case["overshoot"] < math.inf else "diverged",
        ]
        for case in result.worst
    ]
    table = sweep_table({name: result})
    worst = ReportTable("The worst cases", ["Case", *keys, f"Settling ({unit})", "Overshoot"], rows)

    def draw(axes: "Axes") -> None:
        for i, (index, trace) in enumerate(list(traces.items())[:6]):
            errors = (trace.tracked_y - trace.r).reshape(trace.t.size, -1)
            largest = errors[:, np.nan_to_num(np.abs(errors)).max(axis=0).argmax()]
            share = 1 + largest / (result.plan.case(index)["step"] or np.abs(largest).max() or 1)
            axes.plot(trace.t / size, share, color=colour(i), label=f"case {index}")
        axes.set_ylim(-0.2, 2)

    headline = f"{name} passes {result.passed:,} of {result.cases:,} cases (95% interval: {table.rows[0][3]})."
    runs = [
        picture("The worst cases, run again.", draw, f"time ({unit})", "output, as a share of the step or the peak")
    ]
    sections = [ReportSection("The sweep", [sweep_text(result), table, worst, runs])]
    verdict = [headline, *filter(None, [left_out_sentence(result.plan.reach.left_out)])]
    return Page(title, verdict, sections, [table, worst], passing_sweep(result).met)

"""The part of a closed-loop report that sets the controllers beside the optimum."""

import math

from fuzzyctl._display import counted, number
from fuzzyctl.design.yardstick import Yardstick, figure
from fuzzyctl.report.comparison import Comparison
from fuzzyctl.report.page import ReportSection, ReportTable


def _figure_name(comparison: Comparison) -> str:
    return "mean cost" if comparison.problem.task.weights else "mean IAE"


def yardstick_sentence(comparison: Comparison, yardstick: Yardstick) -> str:
    """For the verdict: how much of the way from the best linear law to the optimum the subject goes."""
    subject = comparison.subject.name
    ours = yardstick.ratio(subject)
    text = f"The {_figure_name(comparison)} of {subject} is {ours:.2f} times the optimum of {yardstick.name}"
    linear = [rival for rival in comparison.rivals if rival.robustness.margins and (rival.n_rules or 1) == 1]
    best = min(linear, key=lambda rival: (bool(rival.unmet), yardstick.ratio(rival.name)), default=None)
    if best is None or not ours < (theirs := yardstick.ratio(best.name)) < math.inf:
        return f"{text}."
    return f"{text}: {(theirs - ours) / (theirs - 1):.0%} of the way to it from {best.name}, which has {theirs:.2f}."


def _what_it_knew(comparison: Comparison) -> str:
    task = comparison.problem.task
    known = {
        "the plant's equations": True,
        "its whole state": True,
        "its gain and variant in each case": task.gain != (1, 1) or comparison.problem.n_variants > 1,
        "the load": task.load or task.upsets,
        "every disturbance": task.disturbances,
        "what each signal would do next": task.changing or task.moves or task.profile or task.retarget,
    }
    *most, last = (name for name, holds in known.items() if holds)
    return f"{', '.join(most)} and {last}"


def yardstick_section(comparison: Comparison, yardstick: Yardstick) -> ReportSection:
    """Each controller in the cases that the optimiser solved."""
    scores = {**yardstick.others, yardstick.name: yardstick.score}
    rows = [
        [
            name,
            number(figure(score), 4),
            number(figure(score) / figure(yardstick.score)),
            number(1e6 * yardstick.seconds[name]),
        ]
        for name, score in scores.items()
    ]
    header = [
        "Controller",
        _figure_name(comparison).replace("m", "M", 1),
        "Over the optimum",
        "A step (\N{MICRO SIGN}s)",
    ]
    table = ReportTable(f"On {len(yardstick.score)} held-out cases", header, rows, [comparison.subject.name])
    text = (
        f"{yardstick.name} is a yardstick, and no rival on equal terms. It planned each whole run in advance, and knew "
        f"{_what_it_knew(comparison)}. It had no noise, play or timing faults, and needed no margin. A plan is a local "
        "optimum, the best from several guesses. The times are those of a call from Python on this machine; its own is "
        "that of one solve over a receding horizon."
    )
    failed = yardstick.n_failed + sum(entry.distillation.n_failed for entry in comparison.entries if entry.distillation)
    if failed:
        text += f" {counted(failed, 'solve')} failed, and those cases were neither taught nor scored here."
    return ReportSection("Beside the optimum", [text, table])

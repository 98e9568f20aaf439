"""The tables of a closed-loop comparison."""

from fuzzyctl.analysis import Score
from fuzzyctl.report._comparison import Comparison, Entry
from fuzzyctl.report._page import Grid, number, percent, time_unit


def score_header(unit: str) -> list[str]:
    """The columns of `score_cells`."""
    return ["Settled", "Settling / minimum", f"Mean settling ({unit})", "Worst overshoot", "Worst offset"]


def score_cells(score: Score, size: float) -> list[str]:
    """A score's main figures, with times in units of `size`."""
    summary = score.summary()
    times = [f"{score.settling_ratio:.2f}", number(summary["mean_settling_time"] / size)]
    return [
        f"{summary['settled']} / {summary['cases']}",
        *(times if score.all_settled else ["never"] * 2),
        "diverged" if summary["diverged"] else percent(score.worst_overshoot),
        percent(summary["worst_offset"]),
    ]


def task_table(comparison: Comparison) -> Grid:
    """Every controller on the held-out cases."""
    size, unit = time_unit(comparison.problem.task.duration)
    rows = [
        [
            entry.name,
            number(entry.n_rules),
            *score_cells(entry.score, size),
            number(entry.score.summary()["mean_control_effort"]),
            number(entry.tolerance.least_disk or None),
        ]
        for entry in comparison.entries
    ]
    header = ["Controller", "Rules", *score_header(unit), "Mean effort", "Disk margin"]
    return Grid("The whole task, on held-out cases", header, rows, [comparison.subject.name])


def step_table(comparison: Comparison) -> Grid:
    """Every controller on the single step, beside any published figures."""
    size, unit = time_unit(comparison.problem.task.duration)
    header = ["Controller", "Rules", "RMSE", f"Settling ({unit})", "Overshoot"]
    quoted = any(entry.published for entry in comparison.entries)
    rows = []
    for entry in (*comparison.entries, *filter(None, [comparison.one_step_rule])):
        m, paper = entry.metrics, entry.published
        settling = number(m.settling_time / size) if m.settled else m.status
        rows.append([entry.name, number(entry.n_rules), number(m.rmse, 4), settling, percent(m.overshoot)])
        if quoted:
            time = paper["settling_time"] / size if "settling_time" in paper else None
            rows[-1] += [number(paper.get("rules")), number(paper.get("rmse"), 4), number(time)]
            rows[-1].append(percent(paper.get("overshoot")))
    if quoted:
        header += ["Paper's rules", "Paper's RMSE", f"Paper's settling ({unit})", "Paper's overshoot"]
    caption = f"One step of {number(comparison.step)}; RMSE up to {number(comparison.rmse_until / size)} {unit}"
    return Grid(caption, header, rows, [comparison.subject.name])


def by_step_table(comparison: Comparison) -> Grid:
    """Every controller on some sizes of step."""
    size, unit = time_unit(comparison.problem.task.duration)
    sizes = list(comparison.subject.by_step)

    def cell(entry: Entry, step: float) -> str:
        found = entry.at_step(step)
        if found["settled"] < found["cases"]:
            return f"{found['settled']} of {found['cases']} settle"
        return f"{number(found['mean_settling_time'] / size)} ({number(found['worst_settling_time'] / size)})"

    header = ["Controller", *(f"Step of {number(step)}" for step in sizes)]
    rows = [[entry.name, *(cell(entry, step) for step in sizes)] for entry in comparison.entries]
    caption = f"Mean (and worst) settling in {unit}, on every listed variant at both ends of the gain"
    return Grid(caption, header, rows, [comparison.subject.name])

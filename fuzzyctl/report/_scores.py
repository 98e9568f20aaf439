"""The tables of a closed-loop comparison."""

from fuzzyctl._display import margin, number, percent
from fuzzyctl.analysis import Score, Verdict
from fuzzyctl.analysis.severity import SETTLES
from fuzzyctl.analysis.verdict import margin_title, passing_sweep
from fuzzyctl.report.comparison import Comparison, Entry
from fuzzyctl.report.page import ReportTable, time_unit
from fuzzyctl.task import Kind, Task

_OWN_FIGURES = {"Cost": "mean_cost", "IAE": "mean_iae", "Following error": "mean_following_error"}


def score_columns(score: Score, duration: float) -> dict[str, str]:
    """A score's main figures, by the heading of their column. Each kind of case has its own."""
    summary = score.summary()
    size, unit = time_unit(duration)

    def if_settled(text: str) -> str:
        return text if score.all_settled else "never"

    columns = {"Settled": f"{summary['settled']} / {summary['cases']}"}
    if "mean_cost" in summary:
        columns |= {"Mean cost": number(summary["mean_cost"], 4), "Worst cost": number(summary["worst_cost"], 4)}
    if Kind.START in score.kinds:
        columns[f"From a start ({unit})"] = if_settled(number(score.mean(Kind.START) / size))
    if Kind.STEP in score.kinds:
        columns["Settling / minimum"] = if_settled(f"{score.settling_ratio:.2f}")
        columns[f"Mean settling ({unit})"] = if_settled(
            number(score.of(Kind.STEP).column("settling_time").mean() / size)
        )
        columns["Worst overshoot"] = "diverged" if summary["diverged"] else percent(score.worst_overshoot)
        columns["Worst undershoot"] = percent(score.worst_undershoot)
        columns["Worst offset"] = percent(summary["worst_offset"])
    if "mean_iae_per_step" in summary:
        columns["Mean IAE / step"] = number(summary["mean_iae_per_step"])
        columns["Worst interaction"] = percent(summary["worst_interaction"])
    if Kind.RETARGET in score.kinds:
        columns[f"With a new target ({unit})"] = if_settled(number(score.mean(Kind.RETARGET) / size))
    if Kind.UPSET in score.kinds:
        columns |= {"Upsets: mean IAE": number(summary["mean_iae"]), "Worst peak": number(summary["worst_peak_error"])}
    columns |= {f"Peak: {name}": number(peak) for name, peak in score.peak_errors.items()}
    if Kind.MOVE in score.kinds:
        columns["Moves: mean peak error"] = number(summary["mean_following_error"])
        columns["Worst following error"] = number(summary["worst_following_error"])
    return columns


def task_table(comparison: Comparison) -> ReportTable:
    """Every controller on the held-out cases."""
    rows = [
        {
            "Controller": entry.name,
            "Rules": number(entry.n_rules),
            **score_columns(entry.score, comparison.problem.task.duration),
            "Mean travel": number(entry.score.summary()["mean_travel"]),
            "Least disk margin": margin(entry.robustness.least_disk),
        }
        for entry in comparison.entries
    ]
    if yardstick := comparison.yardstick:
        figures = score_columns(yardstick.score, comparison.problem.task.duration)
        rows.append(
            {key: figures.get(key, number(None)) for key in rows[0]} | {"Controller": f"{yardstick.name} (yardstick)"}
        )
    cells = [list(row.values()) for row in rows]
    return ReportTable("The whole task, on held-out cases", list(rows[0]), cells, [comparison.subject.name])


def first_table(comparison: Comparison) -> ReportTable:
    """The result and then its rivals, in the few figures by which one chooses."""
    size, unit = time_unit(comparison.problem.task.duration)
    rows = []
    for entry in (comparison.subject, *comparison.rivals):
        summary = entry.score.summary()
        settling = number(summary["mean_settling_time"] / size) if entry.score.all_settled else "never"
        row = {"Controller": entry.name, "Rules": number(entry.n_rules)}
        if entry.metrics:
            row["RMSE"] = number(entry.metrics.rmse)
        for heading, name in _OWN_FIGURES.items():
            if name in summary:
                row[heading] = number(summary[name])
        if {Kind.STEP, Kind.START}.intersection(entry.score.kinds):
            row[f"Settling ({unit})"] = settling
        else:
            row["Settled"] = f"{summary['settled']} / {summary['cases']}"
        if Kind.STEP in entry.score.kinds:
            row["Overshoot"] = "diverged" if summary["diverged"] else percent(entry.score.worst_overshoot)
        rows.append(row | {"Margin": margin(entry.robustness.least_disk, 2)})
    caption = "Held-out cases: means, worst overshoot and least disk margin"
    if comparison.subject.metrics:
        caption += f"; RMSE in one step of {number(comparison.step)}"
    return ReportTable(caption, list(rows[0]), [list(row.values()) for row in rows], [comparison.subject.name])


def step_table(comparison: Comparison) -> ReportTable:
    """Every controller on the single step, beside any published figures."""
    size, unit = time_unit(comparison.problem.task.duration)
    header = ["Controller", "Rules", "RMSE", f"Settling ({unit})", "Overshoot"]
    quoted = any(entry.published for entry in comparison.entries)
    rows = []
    for entry in (*comparison.entries, *filter(None, [comparison.one_step_rule])):
        m = entry.metrics
        paper = entry.published
        assert m is not None
        settling = number(m.settling_time / size) if m.settled else m.status
        rows.append([entry.name, number(entry.n_rules), number(m.rmse, 4), settling, percent(m.overshoot)])
        if quoted:
            time = paper["settling_time"] / size if "settling_time" in paper else None
            rows[-1] += [number(paper.get("rules")), number(paper.get("rmse"), 4), number(time)]
            rows[-1].append(percent(paper.get("overshoot")))
    if quoted:
        header += ["Paper's rules", "Paper's RMSE", f"Paper's settling ({unit})", "Paper's overshoot"]
    caption = f"One step of {number(comparison.step)}; RMSE up to {number(comparison.rmse_until / size)} {unit}"
    return ReportTable(caption, header, rows, [comparison.subject.name])


def by_step_table(comparison: Comparison) -> ReportTable:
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
    return ReportTable(caption, header, rows, [comparison.subject.name])


def _required_and_worst(verdict: Verdict, task: Task) -> dict[str, tuple[str, str]]:
    """For each requirement that has figures, by its name. The worst is of the held-out cases."""
    score = verdict.score
    found = {SETTLES: (f"{len(score)} cases", f"{score.column('settled').sum()} cases")}
    for goal in (goal for goal in score.goals if goal.is_required and len(score.of(*goal.kinds))):
        found[goal.title] = goal.shown(goal.at_most), goal.shown(score.worst(goal))
    found[margin_title(task.margin)] = f"{task.margin:g}", margin(verdict.robustness.least_disk)
    if sweep := verdict.sweep:
        found[passing_sweep(sweep).name] = f"{sweep.cases:,} cases", f"{sweep.passed:,} cases"
    return found


def requirements_table(name: str, verdict: Verdict, task: Task) -> ReportTable:
    """Those that fail stand out."""
    figures = _required_and_worst(verdict, task)
    rows = [
        [item.name, *figures.get(item.name, [number(None)] * 2), item.status, f"It {item.finding}."]
        for item in verdict.requirements
    ]
    header = ["Requirement", "Required", "Worst", "Status", "Finding"]
    note = "The worst values are of the held-out cases. Where a search found worse, the finding says so." * bool(
        verdict.unmet
    )
    failing = [item.name for item in verdict.unmet]
    return ReportTable(f"What is required of {name}", header, rows, failing, worded=(3, 4), note=note)

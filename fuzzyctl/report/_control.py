"""The report of a closed-loop comparison."""

import dataclasses
from collections.abc import Sequence

from fuzzyctl.design import Score
from fuzzyctl.loop import Filtered, FuzzyController, Timing, Trace, limit_rows
from fuzzyctl.report import _control_figures as figures
from fuzzyctl.report._comparison import Comparison, Entry
from fuzzyctl.report._page import Grid, Listing, Page, Section, number, percent, time_unit
from fuzzyctl.report._rules import law_blocks
from fuzzyctl.report._sweep import sweep_table, sweep_text
from fuzzyctl.report._tolerance import margins_section
from fuzzyctl.report._verdict import verdict


def _score_header(unit: str) -> list[str]:
    return ["Settled", "Settling / minimum", f"Mean settling ({unit})", "Worst overshoot", "Worst offset"]


def _score_cells(score: Score, size: float) -> list[str]:
    summary = score.summary()
    times = [f"{score.settling_ratio:.2f}", number(summary["mean_settling_time"] / size)]
    return [
        f"{summary['settled']} / {summary['cases']}",
        *(times if score.all_settled else ["never"] * 2),
        "diverged" if summary["diverged"] else percent(score.worst_overshoot),
        percent(summary["worst_offset"]),
    ]


def _task_table(comparison: Comparison) -> Grid:
    size, unit = time_unit(comparison.problem.task.duration)
    rows = [
        [e.name, number(e.n_rules), *_score_cells(e.score, size), number(e.score.summary()["mean_control_effort"])]
        for e in comparison.entries
    ]
    header = ["Controller", "Rules", *_score_header(unit), "Mean effort"]
    return Grid("The whole task, on held-out cases", header, rows, [comparison.subject.name])


def _step_table(comparison: Comparison) -> Grid:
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


def _by_step_table(comparison: Comparison) -> Grid:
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


def _following_section(comparison: Comparison) -> list[Section]:
    if (how := comparison.following) is None:
        return []
    errors = {entry.name: entry.following for entry in comparison.entries if entry.following is not None}
    sines = ", ".join(f"{size:g} at {hertz:g} Hz" for hertz, size in how.runout) or "nothing"
    text = (
        f"The loop holds still for {how.duration:g} s, under sensor noise of {how.noise:g} and input noise of "
        f"{how.force_noise:g}, while the target moves by {sines}. No controller was tuned for this. "
        f"{min(errors, key=lambda name: errors[name].max())} has the least error."
    )
    rows = [[name, number(3 * rms[0]), number(3 * rms.max())] for name, rms in errors.items()]
    caption = figures.with_unit("Three times the RMS of the true error", comparison.output_unit)
    table = Grid(caption, ["Controller", "Nominal plant", "Worst variant"], rows, [comparison.subject.name])
    return [Section("Holding position", [text, table])]


def _faults_text(comparison: Comparison) -> str:
    problem, task = comparison.problem, comparison.problem.task
    text = f"The plant is one of {problem.n_named} listed variants" + ", or lies between them" * bool(task.vary) + ". "
    text *= problem.n_named > 1
    if task.timing:
        ideal = dataclasses.asdict(Timing())
        faults = [f"{key} = {value:g}" for key, value in dataclasses.asdict(task.timing).items() if value != ideal[key]]
        text += f"The event-driven engine runs each case, with {', '.join(faults) or 'ideal timing'}. "
    return text + f"Every controller was tuned for a disk margin of {task.margin:g}. " * bool(task.margin)


def _filters(entry: Entry) -> str:
    if not isinstance(law := entry.controller, Filtered):
        return ""
    return "".join(
        f" On the {name}: "
        + "; ".join(
            f"a {'low-pass' if f.depth is None else 'notch'} at {number(f.frequency, 4)} Hz, damping "
            f"{number(f.damping)}" + ("" if f.depth is None else f", depth {number(f.depth)}")
            for f in filters
        )
        + "."
        for name, filters in (("reference", law.reference), ("command", law.command))
        if filters
    )


def _task_text(comparison: Comparison) -> str:
    problem, task = comparison.problem, comparison.problem.task
    size, unit = time_unit(task.duration)
    signs = {1: "upwards", -1: "downwards", 0: "of both signs"}[sum(task.directions)]
    if problem.plant.minimum_time(comparison.subject.score.cases.step) is None:
        minimum = "the time that a full command needs to get there without stopping"
    else:
        minimum = "the plant's bang-bang time at nominal gain"
    sizes = f"{number(task.steps[0])} to {number(task.steps[1])} {comparison.output_unit}".rstrip()
    bands = [f"{100 * task.band:g}% of its step" * bool(task.band), f"{task.tolerance:g}" * bool(task.tolerance)]
    load = f"A constant load of up to {task.load:g}, either way, starts with the step and can add to its overshoot. "
    return (
        f"Steps from rest of {sizes}, {signs}, with the plant's gain between {task.gain[0]:g} and {task.gain[1]:g} of "
        f"nominal, each run for {number(task.duration / size)} {unit}. {load * bool(task.load)}"
        + f"The sensor's noise has a deviation of {task.noise:g}. " * bool(task.noise)
        + _faults_text(comparison)
        + f"A case has settled once it stays within {' or '.join(filter(None, bands))}. The minimum time is {minimum}. "
        "The offset is the final error as a share of the step, and effort is the integral of the squared command. "
        "No design step saw these cases."
    )


def _distillation_sections(comparison: Comparison, entry: Entry) -> list[Section]:
    done = entry.distillation
    assert done is not None
    law = done.controller.core
    assert isinstance(law, FuzzyController)
    size, unit = time_unit(comparison.problem.task.duration)
    teacher = next(other for other in comparison.entries if other.name == entry.teacher)
    stages = [
        (f"1. Teacher: {teacher.name}", teacher.n_rules, done.scores["teacher"]),
        ("2. Clusters and least squares", entry.n_rules, done.scores["fitted"]),
        ("3. Closed-loop refinement", entry.n_rules, done.scores["refined"]),
        ("For contrast: one linear rule", 1, done.scores["linear"]),
    ]
    winner = "the teacher's consequents" if done.origin == "fitted" else "the linear rule's consequent in every rule"
    text = (
        f"{len(done.sketch.points):,} samples of the teacher's transients fell into {len(done.sketch.centres)} "
        f"clusters, and each became a rule{' and its mirror image' * done.sketch.student.mirrored}. Least squares "
        "copied the teacher into those rules. The last row is one linear rule with the same signals and tuner, and "
        "shows what having several rules adds. Refinement tuned every set and coefficient in closed loop, from two "
        f"starts on the same clusters. The better start was {winner}."
    )
    rows = [[name, number(rules), *_score_cells(score, size)] for name, rules, score in stages]
    table = Grid("Each stage on the held-out cases", ["Stage", "Rules", *_score_header(unit)], rows, [rows[2][0]])
    pictures = figures.clusters(done.sketch, comparison.output_unit)
    return [
        Section(f"What each stage of {entry.name} contributed", [text, table, pictures]),
        Section(f"The rules of {entry.name}", [*law_blocks(law), _filters(entry).strip()]),
    ]


def _settings(entry: Entry) -> str:
    values = {
        field.name: getattr(entry.controller.core, field.name) for field in dataclasses.fields(entry.controller.core)
    }
    shown = [
        f"{key} = {number(value, 4)}"
        for key, value in values.items()
        if key != "dt" and isinstance(value, float) and value
    ]
    searched = f" {entry.evaluations:,} candidates were simulated." if entry.evaluations else ""
    kind = type(entry.controller.core).__name__ + (
        f" with {', '.join(shown)}" if shown and not entry.distillation else ""
    )
    return f"{entry.name}: {entry.about} {kind}.{_filters(entry)}{searched}"


def _method(comparison: Comparison) -> Section:
    plant = comparison.problem.plant
    size, unit = time_unit(2 * plant.dt)
    low, high = limit_rows(plant.input_limits, 1)[0]
    return Section(
        "Plant and method",
        [
            comparison.description,
            f"The sample time is {number(plant.dt / size, 4)} {unit}, and commands run from {low:g} to {high:g}. "
            "Every tuned controller had the same tuner (CMA-ES), the same cost (mostly settling time, as the "
            f"mean over cases plus a share of the worst) and the same budget of {comparison.budget:,} candidates; a "
            f"search ends sooner only when it stops improving. The seed was {comparison.seed}.",
            Listing("The controllers", [_settings(entry) for entry in comparison.entries]),
        ],
    )


def control_page(comparison: Comparison, largest: Sequence[Trace]) -> Page:
    """The report. `largest` is each controller's response to the task's largest step."""
    step = float(largest[0].r[0] - comparison.problem.start)
    task_table, step_table = _task_table(comparison), _step_table(comparison)
    by_step = [_by_step_table(comparison)] if comparison.subject.by_step else []
    singles = [entry.step for entry in comparison.entries]
    surfaces = [
        figures.surface(comparison, entry, entry.step if entry.origin == "one step" else path)
        for entry, path in zip(comparison.entries, largest, strict=True)
    ]
    if comparison.subject.distillation:
        surfaces.append(figures.surface(comparison, comparison.subject, comparison.subject.step))
    sections = [
        Section(
            "The whole task",
            [
                _task_text(comparison),
                task_table,
                *by_step,
                [*figures.against_step_size(comparison), *figures.responses(comparison, list(largest), step)],
            ],
        ),
        Section("One step", [comparison.source, step_table, figures.responses(comparison, singles, comparison.step)]),
    ]
    sections += _following_section(comparison)
    found = {entry.name: entry.tolerance for entry in comparison.entries if entry.tolerance}
    styles = dict(zip(found, figures.line_styles(comparison), strict=True))
    sections.append(margins_section(found, comparison.problem.plant.dt, styles))
    sweeps = {entry.name: entry.sweep for entry in comparison.entries if entry.sweep}
    swept = [sweep_table(sweeps)] if sweeps else []
    if sweeps:
        sections.append(Section("Robustness sweep", [sweep_text(sweeps[comparison.subject.name]), *swept]))
    for entry in comparison.entries:
        if entry.distillation:
            sections += _distillation_sections(comparison, entry)
    if any(surfaces):
        sections.append(Section("Control surfaces", [[surface for surface in surfaces if surface]]))
    sections.append(_method(comparison))
    passed = comparison.subject.score.all_settled
    return Page(comparison.title, verdict(comparison), sections, [step_table, task_table, *by_step, *swept], passed)

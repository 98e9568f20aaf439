"""The report of a closed-loop comparison."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from itertools import pairwise

from fuzzyctl._display import number
from fuzzyctl.analysis import Following
from fuzzyctl.loop import Controller, Timing, limit_rows
from fuzzyctl.loop.aside import Aside
from fuzzyctl.loop.metrics import RECOVERED
from fuzzyctl.report import control_figures as figures
from fuzzyctl.report._distillation import rules_section, stages_section
from fuzzyctl.report._price import price_section
from fuzzyctl.report._scores import by_step_table, first_table, requirements_table, step_table, task_table
from fuzzyctl.report._yardstick import yardstick_section
from fuzzyctl.report.comparison import Comparison, Entry
from fuzzyctl.report.margins import margins_section
from fuzzyctl.report.page import FirstScreen, Listing, Page, Points, ReportSection, ReportTable, time_unit, with_unit
from fuzzyctl.report.proof import proof_section
from fuzzyctl.report.rules import filters_text
from fuzzyctl.report.sweep import sweep_table, sweep_text
from fuzzyctl.report.verdict_text import reasons, verdict_sentences
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.reach import left_out_sentence


def _disturbances(problem: Problem) -> Iterator[str]:
    task = problem.task
    if task.gain != (1, 1):
        yield f"The plant's gain is {task.gain[0]:g} to {task.gain[1]:g} of nominal."
    if task.load:
        yield f"A constant load of up to {task.load:g}, either way, starts with a step or move and can add overshoot."
    if task.noise:
        yield f"The sensor's noise has a deviation of {task.noise:g}."
    if problem.n_variants > 1:
        between = ", or lies between them" if task.vary else ""
        yield f"The plant is one of {problem.n_variants} listed variants{between}."
    for name, how in task.disturbances.items():
        change = ""
        if how.changes:
            verb = f"ramps at {how.rate:g} per second" if how.rate else "jumps"
            change = f" In some upsets it {verb} by up to {how.largest_change(task.duration):.4g}."
        seen = "is measured" if how.measured else "is not measured"
        yield f"{name} {seen}, and starts anywhere from {how.range[0]:g} to {how.range[1]:g}.{change}"
    if task.timing:
        ideal = dataclasses.asdict(Timing())
        faults = [f"{key} = {value:g}" for key, value in dataclasses.asdict(task.timing).items() if value != ideal[key]]
        yield f"The event-driven engine runs each case, with {', '.join(faults) or 'ideal timing'}."


def _kinds_of_case(comparison: Comparison) -> Iterator[str]:
    task = comparison.problem.task
    units = comparison.units
    signs = {1: "upwards", -1: "downwards", 0: "of both signs"}[sum(task.directions)]

    def span(ends: tuple[float, float], unit: str) -> str:
        return f"{number(ends[0], 4)} to {number(ends[1], 4)} {unit}".rstrip()

    if task.steps:
        minimum = "the time that a full command needs to get there without stopping"
        if comparison.subject.score.relative:
            minimum = "the plant's bang-bang time at nominal gain"
        yield f"Steps from rest of {span(task.steps, units.output)}, {signs}. Their minimum time is {minimum}."
    if task.upsets:
        yield (
            f"Upsets (load disturbances) of {span(task.upsets, units.input)}, of both signs, on a loop that is holding "
            f"still. It has settled once its error stays within {RECOVERED:.0%} of its peak, or within the task's "
            "tolerance or noise."
        )
    if task.moves:
        limits = f"a speed of {task.moves.speed:g} and an acceleration of {task.moves.acceleration:g}"
        yield f"Moves of {span(task.moves.distance, units.output)}, {signs}, at {limits}."
    if task.starts and comparison.problem.rest_bands is not None:
        box = " and ".join(f"{name} from {span(ends, '')}" for name, ends in task.starts.items())
        bands = zip(comparison.problem.channels.outputs, comparison.problem.rest_bands, strict=True)
        tracked = comparison.problem.channels.track
        within = ", ".join(
            f"{name} within {number(task.tolerance if name in tracked else band)}" for name, band in bands
        )
        yield f"Runs start with {box}, and have settled once they stay at rest: {within}."
    if task.changing and not task.upsets:
        yield f"An upset has settled once its error stays within {RECOVERED:.0%} of its peak, or {task.tolerance:.3g}."
    if task.followed:
        yield (
            f"The profile counts as a move. Design also met it rounded to {task.followed.quantum:g}, as a set-point "
            "that arrives in steps."
        )
    channels = comparison.problem.channels
    if len(channels.tracked) > 1:
        yield (
            f"A case moves one of {', '.join(channels.track)}, and has settled when all are within its band. Its IAE "
            "is their sum, and its interaction the largest error of those that hold, as a share of the step."
        )
    if channels.untracked:
        yield f"Measured and fed back, with no reference: {', '.join(channels.outputs[i] for i in channels.untracked)}."
    if left_out := comparison.problem.reach.left_out:
        yield left_out_sentence(left_out)
    if task.retarget:
        yield "Some get a new target before the loop has come to rest."
    if task.setpoints:
        yield f"Cases start at rest anywhere from {span(task.setpoints, units.output)}, and their targets stay there."


def task_text(comparison: Comparison) -> str:
    """The task, and the figures that score it."""
    task = comparison.problem.task
    size, unit = time_unit(comparison.problem.task.duration)
    sentences = [
        *_kinds_of_case(comparison),
        f"A run takes {number(task.duration / size)} {unit}.",
        *_disturbances(comparison.problem),
    ]
    if task.steps or task.moves or task.profile:
        bands = [f"{100 * task.band:g}% of its step"] if task.band else []
        if task.tolerance:
            bands.append(f"{task.tolerance:g}")
        sentences.append(f"A case has settled once it stays within {' or '.join(bands)}.")
    if task.steps:
        sentences.append("The offset is the final error as a share of the step.")
    if task.weights:
        terms = " + ".join(f"{weight:g} {name}\N{SUPERSCRIPT TWO}" for name, weight in task.weights.items())
        sentences.append(
            f"Controllers are ranked by the cost: {terms}, from rest or reference, summed over the samples."
        )
    elif len(task.kinds) > 1:
        sentences.append("Controllers are ranked by the geometric mean of each kind's own mean figure.")
    return " ".join([*sentences, "No design step saw these cases."])


def _numbers(law: Controller) -> str:
    values = {field.name: getattr(law, field.name) for field in dataclasses.fields(law) if field.name != "dt"}
    return ", ".join(
        f"{key} = {number(value, 4)}" for key, value in values.items() if isinstance(value, float) and value
    )


def _loops(law: Controller) -> Iterator[str]:
    """Those of a `MultiPID`."""
    loops = iter(getattr(law, "loops", ()))
    spans = iter(getattr(law, "spans", ()))
    for command, chain in zip(law.named_channels.inputs, getattr(law, "chains", ()), strict=False):
        for source, target in pairwise([*chain, command]):
            span = next(spans, math.inf)
            yield f"{source} to {target}: {_numbers(next(loops))}" + (
                f", within {number(span)}" if span < math.inf else ""
            )


def _settings(entry: Entry) -> str:
    law = entry.controller.unfiltered
    kind = type(law).__name__ + (f" on {', '.join(law.measured)}" if law.measured else "")
    shown = "; ".join(_loops(law)) or _numbers(law)
    if shown and not entry.distillation:
        kind += f" with {shown}"
    sentences = [f"{entry.name}: {entry.about} {kind}.", filters_text(entry.controller)]
    if entry.evaluations:
        sentences.append(f"{entry.evaluations:,} candidates were simulated.")
    return " ".join(filter(None, sentences))


def method_section(comparison: Comparison) -> ReportSection:
    """The plant, the tuning, and each controller's settings."""
    plant = comparison.problem.plant
    margin = comparison.problem.task.margin
    size, unit = time_unit(2 * plant.dt)
    spans = [f"from {low:g} to {high:g}" for low, high in limit_rows(plant.input_limits, plant.n_inputs)]
    if len(set(spans)) > 1:
        spans = [", ".join(f"{span} for {name}" for span, name in zip(spans, plant.named_channels.inputs, strict=True))]
    text = (
        f"The sample time is {number(plant.dt / size, 4)} {unit}, and commands run {spans[0]}. Every "
        "tuned controller had the same tuner (CMA-ES from many starts), the same cost (the task's, or each kind of "
        "case's own figure, as the mean over cases plus a share of the worst), the same "
        f"least disk margin ({margin:g}) and the same budget of "
        f"{comparison.budget:,} candidates for a search, which ends sooner only when it stops improving. Distillation "
        f"has more numbers to find, and makes several shorter searches. The seed was {comparison.seed}."
    )
    settings = Listing("The controllers", [_settings(entry) for entry in comparison.entries])
    changes = [Listing(f"What tuning changed in {own.name}", own.changes) for own in comparison.entries if own.changes]
    return ReportSection("Plant and method", [comparison.description, text, settings, *changes])


def _following_section(comparison: Comparison, how: Following) -> ReportSection:
    errors = {entry.name: entry.following for entry in comparison.entries if entry.following is not None}
    sines = ", ".join(f"{size:g} at {hertz:g} Hz" for hertz, size in how.runout) or "nothing"
    text = (
        f"The loop holds still for {how.duration:g} s, under sensor noise of {how.noise:g} and input noise of "
        f"{how.force_noise:g}, while the target moves by {sines}. No controller was tuned for this. "
        f"{min(errors, key=lambda name: errors[name].max())} has the least error."
    )
    rows = [[name, number(3 * rms[0]), number(3 * rms.max())] for name, rms in errors.items()]
    caption = with_unit("Three times the RMS of the true error", comparison.units.output)
    table = ReportTable(caption, ["Controller", "Nominal plant", "Worst variant"], rows, [comparison.subject.name])
    return ReportSection("Holding position", [text, table])


def _closing_sections(comparison: Comparison) -> list[ReportSection]:
    """From the margins on. They have about half of the pictures."""
    entries = comparison.entries
    subject = comparison.subject
    problem = comparison.problem
    robustness = {entry.name: entry.robustness for entry in entries}
    styles = figures.line_styles(comparison)
    sections = [margins_section(robustness, problem.plant.dt, styles, problem.channels.inputs, subject.name)]
    if sweeps := {entry.name: entry.verdict.sweep for entry in entries if entry.verdict.sweep}:
        sections.append(ReportSection("Robustness sweep", [sweep_text(sweeps[subject.name]), sweep_table(sweeps)]))
    sections += [stages_section(comparison, entry) for entry in entries if entry.distillation]
    if surfaces := figures.surfaces(comparison):
        sections.append(ReportSection("Control surfaces", [surfaces]))
    return [*sections, method_section(comparison)]


def control_page(comparison: Comparison) -> Page:
    """The report."""
    import_module("matplotlib.figure")  # Once, and not in each process.
    with Aside() as aside:
        closing_sections = aside.later(partial(_closing_sections, comparison))
        aside.start()
        return _page(comparison, closing_sections)


def _page(comparison: Comparison, closing_sections: Callable[[], list[ReportSection]]) -> Page:
    subject = comparison.subject
    problem = comparison.problem
    distilled = [entry for entry in comparison.entries if entry.distillation]
    tables = [task_table(comparison), by_step_table(comparison)] if subject.by_step else [task_table(comparison)]
    leading, *responses = (own for name in comparison.largest_cases for own in figures.responses(comparison, name))
    pictures = [*responses, *figures.against_step_size(comparison)]
    verdict = verdict_sentences(comparison)
    first = reasons(comparison)
    sections = [
        ReportSection("Requirements", [requirements_table(subject.name, subject.verdict, problem.task)]),
        *(rules_section(comparison, entry) for entry in distilled),
        price_section(comparison),
        ReportSection("The verdict in full", [Points(verdict[len(first) :])]),
        ReportSection("The whole task", [task_text(comparison), *tables, figures.frames(comparison), pictures]),
    ]
    if comparison.yardstick:
        sections.append(yardstick_section(comparison, comparison.yardstick))
    if subject.verdict.proof:
        sections.append(proof_section(subject.name, subject.verdict.proof, problem, subject.examples))
    if "step" in subject.examples:
        table = step_table(comparison)
        sections.append(ReportSection("One step", [comparison.source, table, figures.responses(comparison, "step")]))
    if comparison.following:
        sections.append(_following_section(comparison, comparison.following))
    sections += closing_sections()
    opening = FirstScreen(first, leading, first_table(comparison))
    return Page(comparison.title, verdict, sections, passed=comparison.passed, first_screen=opening)

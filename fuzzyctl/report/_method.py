"""How a closed-loop comparison was made, in words."""

import dataclasses
from collections.abc import Iterator

from fuzzyctl.analysis import Problem
from fuzzyctl.loop import Timing, limit_rows, unfiltered
from fuzzyctl.report._comparison import Comparison, Entry
from fuzzyctl.report._page import Listing, Section, number, time_unit
from fuzzyctl.report._rules import filters_text


def _disturbances(problem: Problem) -> Iterator[str]:
    task = problem.task
    if task.load:
        yield f"A constant load of up to {task.load:g}, either way, starts with the step and can add to its overshoot."
    if task.noise:
        yield f"The sensor's noise has a deviation of {task.noise:g}."
    if problem.n_named > 1:
        between = ", or lies between them" if task.vary else ""
        yield f"The plant is one of {problem.n_named} listed variants{between}."
    if task.timing:
        ideal = dataclasses.asdict(Timing())
        faults = [f"{key} = {value:g}" for key, value in dataclasses.asdict(task.timing).items() if value != ideal[key]]
        yield f"The event-driven engine runs each case, with {', '.join(faults) or 'ideal timing'}."


def task_text(comparison: Comparison) -> str:
    """The task, and the figures that score it."""
    problem, task = comparison.problem, comparison.problem.task
    size, unit = time_unit(task.duration)
    signs = {1: "upwards", -1: "downwards", 0: "of both signs"}[sum(task.directions)]
    minimum = "the time that a full command needs to get there without stopping"
    if comparison.subject.score.relative:
        minimum = "the plant's bang-bang time at nominal gain"
    sizes = f"{number(task.steps[0])} to {number(task.steps[1])} {comparison.units.output}".rstrip()
    bands = [f"{100 * task.band:g}% of its step"] if task.band else []
    if task.tolerance:
        bands.append(f"{task.tolerance:g}")
    sentences = [
        f"Steps from rest of {sizes}, {signs}, with the plant's gain between {task.gain[0]:g} and {task.gain[1]:g} of "
        f"nominal, each run for {number(task.duration / size)} {unit}.",
        *_disturbances(problem),
        f"A case has settled once it stays within {' or '.join(bands)}. The minimum time is {minimum}. The offset is "
        "the final error as a share of the step, and effort is the integral of the squared command. No design step "
        "saw these cases.",
    ]
    return " ".join(sentences)


def _settings(entry: Entry) -> str:
    law = unfiltered(entry.controller)
    values = {field.name: getattr(law, field.name) for field in dataclasses.fields(law) if field.name != "dt"}
    shown = [f"{key} = {number(value, 4)}" for key, value in values.items() if isinstance(value, float) and value]
    kind = type(law).__name__
    if shown and not entry.distillation:
        kind += f" with {', '.join(shown)}"
    sentences = [f"{entry.name}: {entry.about} {kind}.", filters_text(entry.controller)]
    if entry.evaluations:
        sentences.append(f"{entry.evaluations:,} candidates were simulated.")
    return " ".join(filter(None, sentences))


def method_section(comparison: Comparison) -> Section:
    """The plant, the tuning, and each controller's settings."""
    plant, margin = comparison.problem.plant, comparison.problem.task.margin
    size, unit = time_unit(2 * plant.dt)
    low, high = limit_rows(plant.input_limits, 1)[0]
    text = (
        f"The sample time is {number(plant.dt / size, 4)} {unit}, and commands run from {low:g} to {high:g}. Every "
        "tuned controller had the same tuner (CMA-ES from many starts), the same cost (mostly settling time, as the "
        f"mean over cases plus a share of the worst), the same least disk margin ({margin:g}) and the same budget of "
        f"{comparison.budget:,} candidates for a search, which ends sooner only when it stops improving. Distillation "
        f"has more numbers to find, and makes several shorter searches. The seed was {comparison.seed}."
    )
    settings = Listing("The controllers", [_settings(entry) for entry in comparison.entries])
    return Section("Plant and method", [comparison.description, text, settings])

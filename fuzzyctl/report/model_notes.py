"""What a report on a loop must say when its plant, or what tuning ran on, is an identified model."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fuzzyctl._display import number
from fuzzyctl.analysis.verdict import valid_model
from fuzzyctl.identify import LearntPlant, Quality
from fuzzyctl.loop import Plant
from fuzzyctl.loop.named_values import unheld
from fuzzyctl.report.page import Page
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.variants import logged_noise


def uncertainty(quality: Quality) -> str:
    """In words."""
    delay = f", and its dead time up to {number(quality.delay, 2)} s longer" if quality.delay else ""
    if quality.gain == (1, 1):
        return f"The plant's gain may differ from the model's by less than 1%{delay}."
    return f"The plant's gain may be {quality.gain[0]:g} to {quality.gain[1]:g} times the model's{delay}."


def _sensor(problem: Problem, quality: Quality) -> Iterator[str]:
    """What the task took from the log."""
    task = problem.task
    if not quality.noise and not task.states_noise:
        yield "The model was saved without its log's noise, so the task has none. Give noise, or identify it again."
    if not task.noise or task.noise != logged_noise(problem.plant, task):
        return
    output = max(problem.channels.tracked, key=quality.deviation)
    rounding = f" and a resolution of {quality.resolution[output]:g}" if quality.resolution[output] else ""
    band = f", and no band is narrower than a tolerance of {task.tolerance:.3g}" if task.tolerance else ""
    yield (
        f"The log shows sensor noise of {quality.noise[output]:g}{rounding}. From it the task takes noise = "
        f"{task.noise:g}{band}. Give noise or tolerance in the task to set your own."
    )


def on_model(page: Page, plant: Plant | None) -> Page:
    """A report on a model that failed its validation fails too, and says so first."""
    if all(requirement.met for requirement in valid_model(plant)):
        return page
    plant = plant and unheld(plant)
    assert isinstance(plant, LearntPlant) and plant.quality
    warning = f"Do not rely on this: the plant's model failed its own validation. {' '.join(plant.quality.faults)}"
    return replace(page, verdict=[warning, *page.verdict], passed=False)


def model_notes(problem: Problem) -> Iterator[str]:
    """Its quality, and what the task took from its log."""
    plant = unheld(problem.plant)
    if isinstance(plant, LearntPlant) and plant.quality:
        yield (
            f"Every figure here is on an identified model, which misses by {plant.quality.error:.1%} of the output's "
            f"spread, beyond the noise, on {plant.quality.method}. {uncertainty(plant.quality)} The task's cases take "
            "that in."
        )
        yield from _sensor(problem, plant.quality)


def model_warnings(problem: Problem) -> Iterator[str]:
    """Why a verdict may not hold on the real plant: the model was never validated, or the task leaves its log."""
    plant = unheld(problem.plant)
    task = problem.task
    if not isinstance(plant, LearntPlant):
        return
    if plant.quality is None:
        yield (
            "Every figure here is on an identified model of unknown quality: it was saved with no validation. "
            "Identify it again to have it checked."
        )
    farthest = max(problem.scales.steps[1], task.moves.distance[1] if task.moves else 0.0)
    for output in problem.channels.tracked if plant.covered else ():
        low, high = plant.covered[output]
        start = problem.rest_outputs[0, output]
        ends = np.array(task.setpoints or start + farthest * np.array(task.directions))
        if ends.min() < low or ends.max() > high:
            name = "the output" if problem.channels.is_single else problem.channels.outputs[output]
            yield (
                f"The task takes {name} to {' and '.join(f'{end:.4g}' for end in ends)}, outside the range that the "
                f"model's log covers ({low:.4g} to {high:.4g}). There the model is a guess."
            )


def search_notes(problem: Problem) -> Iterator[str]:
    """What tuning ran on, unless that was the plant's own arithmetic, compiled."""
    model = problem.fast_model
    why = "A compiled copy departed from the plant" if problem.tracing_is_false else "The plant could not be traced"
    if model.plants:
        yield (
            f"{why}, so tuning ran on a fast model that was identified from it. That model's outputs missed the "
            f"plant's by at most {model.misfit:.1%} of the tracking error. Every figure here is on the plant itself."
        )
    elif model.has_misled or not problem.is_compiled or unheld(problem.plant).is_native:
        failure = (
            "a fast model that was identified from it misled the search"
            if model.has_misled
            else "it is too large for a fast model"
        )
        effort = "" if problem.is_compiled else ", and was brief"
        yield f"{why}, and {failure}. So tuning ran on its own code{effort}. See the manual's page on plants."

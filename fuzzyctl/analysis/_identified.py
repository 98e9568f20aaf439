"""What an identified model adds to a task."""

from dataclasses import replace

from fuzzyctl.analysis._task import Task
from fuzzyctl.identify import LearntPlant
from fuzzyctl.loop import Plant

_NOISY_BAND = 3.0  # deviations of the noise
_WIDEST_BAND = 0.75  # of the smallest step


def logged_noise(plant: Plant, task: Task) -> float:
    """The deviation of the noise and rounding in an identified model's log, for the noisiest tracked output; or 0.

    Rounding counts as white noise, unless the task's timing rounds the readings itself.
    """
    if not isinstance(plant, LearntPlant) or plant.quality is None or not plant.quality.noise:
        return 0.0
    is_rounded = bool(task.timing and task.timing.quantum)
    tracked = plant.named_channels.tracking(task.track).tracked
    return max(plant.quality.deviation(output, rounding=not is_rounded) for output in tracked)


def _tolerance(task: Task, noise: float) -> float:
    """The task's own, or else one that leaves room for the noise."""
    distances = [sizes[0] for sizes in (task.steps, task.moves and task.moves.distance) if sizes]
    return task.tolerance or min([_NOISY_BAND * noise, *(_WIDEST_BAND * distance for distance in distances)])


def with_doubts(plant: Plant, task: Task) -> Task:
    """The task, with a range of gain that holds an identified model's, and its log's noise unless it states its own."""
    if not isinstance(plant, LearntPlant) or plant.quality is None:
        return task
    low, high = plant.quality.gain
    task = replace(task, gain=(min(task.gain[0], low), max(task.gain[1], high)))
    if task.states_noise or not (noise := logged_noise(plant, task)):
        return task
    return replace(task, noise=noise, tolerance=_tolerance(task, noise))

"""What an identified model adds to a task."""

import dataclasses

from fuzzyctl.analysis._task import Task
from fuzzyctl.identify import LearntPlant
from fuzzyctl.loop import Plant


def with_doubts(plant: Plant, task: Task) -> Task:
    """The task, with a range of gain that holds that of an identified model."""
    if not isinstance(plant, LearntPlant) or plant.quality is None:
        return task
    low, high = plant.quality.gain
    return dataclasses.replace(task, gain=(min(task.gain[0], low), max(task.gain[1], high)))

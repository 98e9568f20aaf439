"""What a controller is asked to do: tasks, their goals and cases, and whether they are feasible."""

from fuzzyctl.task.cases import Kind
from fuzzyctl.task.disturbances import Disturbance
from fuzzyctl.task.goals import Goal
from fuzzyctl.task.scales import Scales
from fuzzyctl.task.specification import Task
from fuzzyctl.task.stimuli import Moves

__all__ = ["Disturbance", "Goal", "Kind", "Moves", "Scales", "Task"]

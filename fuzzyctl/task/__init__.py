"""What a controller is asked to do: tasks, their goals and cases, and whether they are feasible."""

from fuzzyctl.task.goals import Goal, Kind
from fuzzyctl.task.scales import Scales
from fuzzyctl.task.specification import Moves, Task

__all__ = ["Goal", "Kind", "Moves", "Scales", "Task"]

"""Design: tasks, the tuner, distillation, and scoring on held-out cases."""

from fuzzyctl.design._distill import Distillation, distill, distill_one_step
from fuzzyctl.design._evaluate import Score, evaluate
from fuzzyctl.design._problem import Problem
from fuzzyctl.design._scales import Scales
from fuzzyctl.design._task import Cases, Task
from fuzzyctl.design._tracking import tune_tracking
from fuzzyctl.design._tune import BUDGET, Progress, SearchSpace, Tuned, tune

__all__ = [
    "BUDGET", "Cases", "Distillation", "Problem", "Progress", "Scales", "Score", "SearchSpace", "Task", "Tuned",
    "distill", "distill_one_step", "evaluate", "tune", "tune_tracking",
]  # fmt: skip

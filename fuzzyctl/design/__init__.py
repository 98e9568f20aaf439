"""Design: tasks, the tuner, distillation, and scoring on held-out cases."""

from fuzzyctl.design._distill import Distillation, distill, distill_one_step
from fuzzyctl.design._evaluate import Score, evaluate
from fuzzyctl.design._following import Following
from fuzzyctl.design._imitate import Imitation, imitate
from fuzzyctl.design._margins import Margins, Stress, margins, stress
from fuzzyctl.design._problem import Problem
from fuzzyctl.design._scales import Scales
from fuzzyctl.design._sketch import Sketch
from fuzzyctl.design._sweep import Sweep, sweep
from fuzzyctl.design._sweep_cases import Plan, Spec
from fuzzyctl.design._task import Cases, Task
from fuzzyctl.design._tracking import tune_tracking
from fuzzyctl.design._tune import Progress, SearchSpace, Tuned, tune

__all__ = [
    "Cases",
    "Distillation",
    "Following",
    "Imitation",
    "Margins",
    "Plan",
    "Problem",
    "Progress",
    "Scales",
    "Score",
    "SearchSpace",
    "Sketch",
    "Spec",
    "Stress",
    "Sweep",
    "Task",
    "Tuned",
    "distill",
    "distill_one_step",
    "evaluate",
    "imitate",
    "margins",
    "stress",
    "sweep",
    "tune",
    "tune_tracking",
]  # fmt: skip

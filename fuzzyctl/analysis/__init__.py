"""Tasks and their episodes, and the scores, margins, stress and sweeps of a finished loop."""

from fuzzyctl.analysis._beyond import FARTHEST, Beyond
from fuzzyctl.analysis._coupling import Coupling
from fuzzyctl.analysis._draws import Cases, joined, taken
from fuzzyctl.analysis._episodes import Episodes, Stream, steps
from fuzzyctl.analysis._evaluate import Score, evaluate, score_on
from fuzzyctl.analysis._fingerprint import own_code
from fuzzyctl.analysis._following import Following
from fuzzyctl.analysis._goals import RECOVERED, Goal, Kind, chatter, late_error, peak_error, travel, weighted
from fuzzyctl.analysis._identified import logged_noise
from fuzzyctl.analysis._linearise import (
    Origin,
    consequents,
    has_equations,
    kernel_systems,
    law_system,
    linear_answers,
    resting_rules,
)
from fuzzyctl.analysis._margins import Margins, margins, rule_margins
from fuzzyctl.analysis._marks import LONG, SETTLES, STAYS_SETTLED, Case, Marks, marks_of
from fuzzyctl.analysis._moves import Moves
from fuzzyctl.analysis._plant_slopes import LinearisedPlant, linearise_plant
from fuzzyctl.analysis._points import Point
from fuzzyctl.analysis._problem import Problem, ProblemLike
from fuzzyctl.analysis._reach import LeftOut, Reach, left_out_sentence
from fuzzyctl.analysis._runs import Runs, sizes_of
from fuzzyctl.analysis._scales import Scales, Setting
from fuzzyctl.analysis._stress import Stress, stress
from fuzzyctl.analysis._sweep import Progress, Sweep, sweep
from fuzzyctl.analysis._sweep_cases import Plan, Spec
from fuzzyctl.analysis._systems import Response, blocks, on_path
from fuzzyctl.analysis._task import Task
from fuzzyctl.analysis._together import structured_peak
from fuzzyctl.analysis._tolerance import Tolerance, least_disk
from fuzzyctl.analysis._worst import Worst, nearby, worst_case, worst_cases
from fuzzyctl.analysis.proof._boxes import Region
from fuzzyctl.analysis.proof._prove import Proof, prove

__all__ = [
    "FARTHEST",
    "LONG",
    "RECOVERED",
    "SETTLES",
    "STAYS_SETTLED",
    "Beyond",
    "Case",
    "Cases",
    "Coupling",
    "Episodes",
    "Following",
    "Goal",
    "Kind",
    "LeftOut",
    "LinearisedPlant",
    "Margins",
    "Marks",
    "Moves",
    "Origin",
    "Plan",
    "Point",
    "Problem",
    "ProblemLike",
    "Progress",
    "Proof",
    "Reach",
    "Region",
    "Response",
    "Runs",
    "Scales",
    "Score",
    "Setting",
    "Spec",
    "Stream",
    "Stress",
    "Sweep",
    "Task",
    "Tolerance",
    "Worst",
    "blocks",
    "chatter",
    "consequents",
    "evaluate",
    "has_equations",
    "joined",
    "kernel_systems",
    "late_error",
    "law_system",
    "least_disk",
    "left_out_sentence",
    "linear_answers",
    "linearise_plant",
    "logged_noise",
    "margins",
    "marks_of",
    "nearby",
    "on_path",
    "own_code",
    "peak_error",
    "prove",
    "resting_rules",
    "rule_margins",
    "score_on",
    "sizes_of",
    "steps",
    "stress",
    "structured_peak",
    "sweep",
    "taken",
    "travel",
    "weighted",
    "worst_case",
    "worst_cases",
]

"""Scores, margins, worst cases, sweeps and proof of a finished loop."""

from fuzzyctl.analysis._beyond import FARTHEST, Beyond
from fuzzyctl.analysis._evaluate import Score, evaluate, score_on
from fuzzyctl.analysis._fingerprint import own_code
from fuzzyctl.analysis._following import Following
from fuzzyctl.analysis._margins import Margins, margins, rule_margins
from fuzzyctl.analysis._marks import LONG, SETTLES, STAYS_SETTLED, Case, Marks, marks_of
from fuzzyctl.analysis._stress import Stress, stress
from fuzzyctl.analysis._sweep import Progress, Sweep, sweep
from fuzzyctl.analysis._sweep_cases import Plan, Spec
from fuzzyctl.analysis._together import structured_peak
from fuzzyctl.analysis._tolerance import Tolerance, least_disk
from fuzzyctl.analysis._worst import Worst, worst_case, worst_cases
from fuzzyctl.analysis.proof._boxes import Region
from fuzzyctl.analysis.proof._prove import Proof, prove
from fuzzyctl.analysis.verdict import Requirement, Verdict, assess

__all__ = [
    "FARTHEST",
    "LONG",
    "SETTLES",
    "STAYS_SETTLED",
    "Beyond",
    "Case",
    "Following",
    "Margins",
    "Marks",
    "Plan",
    "Progress",
    "Proof",
    "Region",
    "Requirement",
    "Score",
    "Spec",
    "Stress",
    "Sweep",
    "Tolerance",
    "Verdict",
    "Worst",
    "assess",
    "evaluate",
    "least_disk",
    "margins",
    "marks_of",
    "own_code",
    "prove",
    "rule_margins",
    "score_on",
    "stress",
    "structured_peak",
    "sweep",
    "worst_case",
    "worst_cases",
]

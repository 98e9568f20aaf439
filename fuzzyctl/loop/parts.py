"""For a law or a goal of your own: the types of its arguments, and the blocks that the built-in laws share."""

from fuzzyctl._checks import whole
from fuzzyctl.loop.channels import widest_ranges
from fuzzyctl.loop.fuzzy_controller import derivative_filter, difference, feedforward, integral
from fuzzyctl.loop.law import Adjustment, Constants, Inner, unchecked
from fuzzyctl.loop.metrics import Figure, Sample
from fuzzyctl.loop.mimo import MultiLaw
from fuzzyctl.loop.status import LONG_FAILURE
from fuzzyctl.loop.tick import FORCED, MISSED, Tick

__all__ = [
    "FORCED",
    "LONG_FAILURE",
    "MISSED",
    "Adjustment",
    "Constants",
    "Figure",
    "Inner",
    "MultiLaw",
    "Sample",
    "Tick",
    "derivative_filter",
    "difference",
    "feedforward",
    "integral",
    "unchecked",
    "whole",
    "widest_ranges",
]

"""Results as tables, figures and one HTML page."""

from fuzzyctl.report._narx import Identified, narx_page
from fuzzyctl.report._plots import plot_rules, plot_sets, plot_surface

__all__ = [
    "Identified",
    "narx_page",
    "plot_rules",
    "plot_sets",
    "plot_surface",
]

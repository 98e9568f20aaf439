"""Results as tables, figures and one HTML page."""

from fuzzyctl.report._narx import Identified, narx_page
from fuzzyctl.report._plots import plot_rules, plot_sets, plot_surface
from fuzzyctl.report._requirements import of_model, requirements, with_proof

__all__ = [
    "Identified",
    "narx_page",
    "of_model",
    "plot_rules",
    "plot_sets",
    "plot_surface",
    "requirements",
    "with_proof",
]

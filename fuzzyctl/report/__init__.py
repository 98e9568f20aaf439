"""Results as tables, figures and one HTML page."""

from fuzzyctl.report._plots import plot_rules, plot_sets, plot_surface

__all__ = [
    "plot_rules",
    "plot_sets",
    "plot_surface",
]

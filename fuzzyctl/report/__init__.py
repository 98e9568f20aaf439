"""Results as tables, figures and one HTML page."""

from fuzzyctl.report._comparison import Comparison, Entry
from fuzzyctl.report._control import control_page
from fuzzyctl.report._page import Grid, Listing, Page, Picture, Section

__all__ = ["Comparison", "Entry", "Grid", "Listing", "Page", "Picture", "Section", "control_page"]

"""Results as tables, figures and one HTML page."""

from fuzzyctl.report._clustering import Clustering, ClusteringRun, clustering_page
from fuzzyctl.report._comparison import Comparison, Entry
from fuzzyctl.report._control import control_page
from fuzzyctl.report._identification import Experiment, ModelResult, identification_page
from fuzzyctl.report._page import Grid, Listing, Page, Picture, Section

__all__ = [
    "Clustering",
    "ClusteringRun",
    "Comparison",
    "Entry",
    "Experiment",
    "Grid",
    "Listing",
    "ModelResult",
    "Page",
    "Picture",
    "Section",
    "clustering_page",
    "control_page",
    "identification_page",
]

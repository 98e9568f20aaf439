"""Results as tables, figures and one HTML page."""

from fuzzyctl.report._adaptive import Tracking, adaptive_page
from fuzzyctl.report._clustering import Clustering, ClusteringRun, clustering_page
from fuzzyctl.report._evolving import Stream, evolving_page
from fuzzyctl.report._identification import Experiment, ModelResult, identification_page
from fuzzyctl.report._narx import Identified, narx_page
from fuzzyctl.report._plots import plot_rules, plot_sets, plot_surface
from fuzzyctl.report._recurrent import FreeRun, recurrent_page
from fuzzyctl.report._requirements import of_model, requirements, with_proof

__all__ = [
    "Clustering",
    "ClusteringRun",
    "Experiment",
    "FreeRun",
    "Identified",
    "ModelResult",
    "Stream",
    "Tracking",
    "adaptive_page",
    "clustering_page",
    "evolving_page",
    "identification_page",
    "narx_page",
    "of_model",
    "plot_rules",
    "plot_sets",
    "plot_surface",
    "recurrent_page",
    "requirements",
    "with_proof",
]

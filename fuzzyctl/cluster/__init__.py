"""Clustering, in scikit-learn's conventions."""

from fuzzyctl.cluster._bandwidth import sheather_jones
from fuzzyctl.cluster._kde import KDEClustering

__all__ = ["KDEClustering", "sheather_jones"]

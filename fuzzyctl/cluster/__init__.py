"""Clustering, in scikit-learn's conventions."""

from importlib import import_module
from typing import TYPE_CHECKING

from fuzzyctl.cluster.density_peaks import sheather_jones

if TYPE_CHECKING:
    from fuzzyctl.cluster._cmeans import FCM, KPFCM, PCM, PFCM, RKPFCM, RKPFCMPSO, GustafsonKessel
    from fuzzyctl.cluster._hyperboxes import CFMN, FMNN
    from fuzzyctl.cluster._kde import KDEClustering
    from fuzzyctl.cluster._subtractive import Subtractive
    from fuzzyctl.cluster.estimator import Clusterer

__all__ = [
    "CFMN", "FCM", "FMNN", "KPFCM", "PCM", "PFCM", "RKPFCM", "RKPFCMPSO", "Clusterer", "GustafsonKessel",
    "KDEClustering", "Subtractive", "sheather_jones",
]  # fmt: skip


def __getattr__(name: str) -> type:
    """Import the estimators at their first use, so that distillation does not wait for scikit-learn."""
    if name in __all__:
        return getattr(import_module(f"fuzzyctl.cluster.{'estimator' if name == 'Clusterer' else 'methods'}"), name)
    raise AttributeError(f"module 'fuzzyctl.cluster' has no attribute {name!r}")

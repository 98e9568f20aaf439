"""Clustering, in scikit-learn's conventions."""

from importlib import import_module
from typing import TYPE_CHECKING

from fuzzyctl.cluster._bandwidth import sheather_jones
from fuzzyctl.cluster._peaks import kde_labels
from fuzzyctl.cluster._points import condense, nearest, spread
from fuzzyctl.cluster._published import kde_centres

if TYPE_CHECKING:
    from fuzzyctl.cluster._methods import (
        CFMN,
        FCM,
        FMNN,
        KPFCM,
        METHODS,
        PCM,
        PFCM,
        RKPFCM,
        RKPFCMPSO,
        Clusterer,
        GustafsonKessel,
        KDEClustering,
        Subtractive,
        checked_rows,
        unit_range,
    )

__all__ = [
    "CFMN", "FCM", "FMNN", "KPFCM", "METHODS", "PCM", "PFCM", "RKPFCM", "RKPFCMPSO", "Clusterer", "GustafsonKessel",
    "KDEClustering", "Subtractive", "checked_rows", "condense", "kde_centres", "kde_labels", "nearest",
    "sheather_jones", "spread", "unit_range",
]  # fmt: skip


def __getattr__(name: str) -> object:
    """Import the estimators at their first use, so that distillation does not wait for scikit-learn."""
    if name in __all__:
        return getattr(import_module("fuzzyctl.cluster._methods"), name)
    raise AttributeError(f"module 'fuzzyctl.cluster' has no attribute {name!r}")

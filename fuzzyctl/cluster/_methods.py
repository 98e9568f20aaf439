"""The estimators, which need scikit-learn."""

from fuzzyctl.cluster._base import Clusterer, checked_rows, unit_range
from fuzzyctl.cluster._cmeans import FCM, KPFCM, PCM, PFCM, RKPFCM, RKPFCMPSO, GustafsonKessel
from fuzzyctl.cluster._hyperboxes import CFMN, FMNN
from fuzzyctl.cluster._kde import KDEClustering
from fuzzyctl.cluster._subtractive import Subtractive

#: Every method, by name.
METHODS = {
    method.__name__: method
    for method in (KDEClustering, Subtractive, FMNN, CFMN, FCM, GustafsonKessel, PCM, PFCM, KPFCM, RKPFCM, RKPFCMPSO)
}

__all__ = [
    "CFMN", "FCM", "FMNN", "KPFCM", "METHODS", "PCM", "PFCM", "RKPFCM", "RKPFCMPSO", "Clusterer", "GustafsonKessel",
    "KDEClustering", "Subtractive", "checked_rows", "unit_range",
]  # fmt: skip

"""The clustering methods, as scenario files name them."""

from fuzzyctl.cluster._cmeans import FCM, KPFCM, PCM, PFCM, RKPFCM, RKPFCMPSO, GustafsonKessel
from fuzzyctl.cluster._hyperboxes import CFMN, FMNN
from fuzzyctl.cluster._kde import KDEClustering
from fuzzyctl.cluster._subtractive import Subtractive

#: Every method, by name.
METHODS = {
    method.__name__: method
    for method in (KDEClustering, Subtractive, FMNN, CFMN, FCM, GustafsonKessel, PCM, PFCM, KPFCM, RKPFCM, RKPFCMPSO)
}

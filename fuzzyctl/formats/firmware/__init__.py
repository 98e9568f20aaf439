"""Controllers and fuzzy systems as C in double, single and fixed precision, and as FMUs."""

from fuzzyctl.formats.firmware._export import export
from fuzzyctl.formats.firmware._verify import Verification

__all__ = ["Verification", "export"]

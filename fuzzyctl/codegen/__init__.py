"""Code generation: controllers and fuzzy systems as C, and controllers in other languages and as FMUs.

`fz.save` is the way in. It returns a `Verification`.
"""

from fuzzyctl.codegen.verification import Verification

__all__ = ["Verification"]

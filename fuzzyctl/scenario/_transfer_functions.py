"""Transfer functions in a scenario: one, or a matrix of them."""

from typing import TYPE_CHECKING

from fuzzyctl._checks import finite_array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import Table

if TYPE_CHECKING:
    import control

Polynomials = list[list[list[float] | float]]


def _shape(name: str, matrix: Polynomials) -> tuple[int, int]:
    lengths = sorted({len(row) for row in matrix})
    if len(lengths) != 1 or not lengths[0]:
        raise FuzzyctlError(
            f"the rows of {name} have unequal shapes ({' and '.join(map(str, lengths))} entries). It is a matrix by "
            "[output][input], so each row needs one polynomial for each input."
        )
    return len(matrix), lengths[0]


class TransferFunction(Table):
    """Continuous, with coefficients from the highest power down. A matrix is given by [output][input]."""

    num: list[float] | Polynomials
    den: list[float] | Polynomials

    def _matrix(self, name: str) -> Polynomials:
        given = getattr(self, name)
        return given if given and isinstance(given[0], list) else [[given]]

    def system(self) -> "control.TransferFunction":
        """As a python-control system."""
        import control

        num, den = self._matrix("num"), self._matrix("den")
        shapes = _shape("num", num), _shape("den", den)
        if shapes[0] != shapes[1]:
            raise FuzzyctlError(
                "num and den are matrices of unequal shape: num is {} by {}, and den is {} by {}. ".format(
                    *shapes[0], *shapes[1]
                )
                + "Give both by [output][input], with a list of coefficients for each entry."
            )
        tops, bottoms = (
            [[finite_array(name, entry).ravel() for entry in row] for row in matrix]
            for name, matrix in (("num", num), ("den", den))
        )
        if not any(entry.any() for row in tops for entry in row) or not all(
            entry.size for row in tops for entry in row
        ):
            raise FuzzyctlError("num needs a coefficient that is not 0.")
        if not all(entry.any() for row in bottoms for entry in row):
            raise FuzzyctlError("den needs a coefficient that is not 0.")
        return control.tf(tops, bottoms)

"""A rule base as blocks of a report."""

from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.report._page import Grid, Listing, number


def rules_blocks(system: FuzzySystem, caption: str) -> list[Grid | Listing]:
    """A rule base in words, and the table of its input sets."""
    rows = [
        [f"{variable.name} is {name}", term.shape, ", ".join(number(value, 4) for value in term.params)]
        for variable in system.inputs
        for name, term in variable.terms.items()
    ]
    legend = "The sets. gaussmf has (width, centre); each rule counts in proportion to how well its premises hold."
    sets = Grid(legend, ["Set", "Shape", "Parameters"], rows, folded=True)
    return [Listing(caption, system.sentences()), *([sets] if rows else [])]

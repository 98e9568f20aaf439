"""A rule base as blocks of a report."""

from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop import FuzzyController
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


def law_blocks(law: FuzzyController) -> list[str | Grid | Listing]:
    """A distilled controller in words: what its signals mean, how the command is made, and the rules."""
    terms = [number(law.bias, 4)] * bool(law.bias)
    terms += [f"{number(law.kr, 4)} (r - {number(law.origin, 4)})"] * bool(law.kr)
    terms += ["the running sum of du, which stops at the limits"] * ("du" in law.roles)
    change = f"the change of {number(law.c)} r - y" if law.c else "minus the output's change"
    text = (
        f"e is the reference r less the output, and de is {change} over the last sample"
        + f", filtered with a time constant of {number(law.tf)} s" * bool(law.tf)
        + ". The command is the weighted average of the rules' u"
        + "".join(f", plus {term}" for term in terms)
        + f", held within the actuator's limits. u_prev is the last command{', less those additions' * bool(terms)}."
    )
    return [text, *rules_blocks(law.system, "In words")]

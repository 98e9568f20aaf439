"""The textbook self-tuning fuzzy PID: 49 rules on the error and its rate adjust Kp, Ki and Kd."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from itertools import product

from fuzzyctl.controllers.pdflc import LABELS
from fuzzyctl.design import SearchSpace, gain_space
from fuzzyctl.fuzzy import FuzzySystem, Mamdani, Variable
from fuzzyctl.loop import FuzzyController, finite
from fuzzyctl.task import Scales

# A row for each set of e, and a column for each set of de_dt, from NB to PB.
_TABLES = {
    "kp": """
        PB PB PM PM PS ZE ZE
        PB PB PM PS PS ZE NS
        PM PM PM PS ZE NS NS
        PM PM PS ZE NS NM NM
        PS PS ZE NS NS NM NM
        PS ZE NS NM NM NM NB
        ZE ZE NM NM NM NB NB
    """,
    "ki": """
        NB NB NM NM NS ZE ZE
        NB NB NM NS NS ZE ZE
        NB NM NS NS ZE PS PS
        NM NM NS ZE PS PM PM
        NM NS ZE PS PS PM PB
        ZE ZE PS PS PM PB PB
        ZE ZE PS PM PM PB PB
    """,
    "kd": """
        PS NS NB NB NB NM PS
        PS NS NB NM NM NS ZE
        ZE NS NM NM NS NS ZE
        ZE NS NS NS NS NS ZE
        ZE ZE ZE ZE ZE ZE ZE
        PB NS PS PS PS PS PB
        PB PM PM PM PS PS PB
    """,
}
_DEFAULT_SHARE = 0.3  # of each gain, as its output gain


@cache
def _textbook_system() -> Mamdani:
    e, rate, *outputs = (Variable.triangles(name, (-1, 1), LABELS) for name in ("e", "de_dt", *_TABLES))
    cells = zip(product(LABELS, repeat=2), *(table.split() for table in _TABLES.values()), strict=True)
    rules = [
        f"if e is {row} and de_dt is {column} then kp is {kp} and ki is {ki} and kd is {kd}"
        for (row, column), kp, ki, kd in cells
    ]
    return Mamdani([e, rate], outputs, rules, name="fuzzy PID")


@dataclass(frozen=True)
class FuzzyPID(FuzzyController):
    """A PID with fuzzy gain scheduling: a `FuzzyController` whose rules add to kp, ki and kd.

    Each variable has seven triangles on [-1, 1], and inference is min / max / centroid. At rest the rules add 0 to kp
    and ki, and -1/3 of its output gain to kd. The tables do not treat a positive error as they do a negative one, so
    steps up and down differ. The fields that are not listed are those of `FuzzyController`.

    Parameters
    ----------
    kp, ki, kd : the base gains, in the units of `PID`
    gains : scale the error, and its rate per second, onto [-1, 1]
    output_gains : what an output of 1 adds to kp, ki and kd; by default 0.3 of each
    system : by default the textbook's 49 rules
    kr : `PID`'s set-point weight b is kr = kp (b - 1)

    Examples
    --------
    With an error that is PB and steady, kp is NM, which takes 2/3 of its output gain away:

    >>> law = FuzzyPID(2.0, output_gains=(0.6, 0, 0), dt=0.1)
    >>> round(law.start().step(r=1.0, y=0.0), 6)
    1.6
    """

    system: FuzzySystem = field(default_factory=_textbook_system, kw_only=True)
    kp: float = 1.0
    ki: float = 0.0
    kd: float = 0.0
    _: KW_ONLY
    signals: Sequence[str] = ()
    gains: Sequence[float] = ()
    roles: Sequence[str] = ()
    output_gains: Sequence[float] = ()

    def __post_init__(self) -> None:
        if isinstance(self.output_gains, Sequence) and not self.output_gains:
            shares = [_DEFAULT_SHARE * finite(name, getattr(self, name)) for name in _TABLES]
            object.__setattr__(self, "output_gains", shares)
        super().__post_init__()

    @classmethod
    def search_space(cls, scales: Scales) -> SearchSpace:
        """All that `PID` has, which is tuned first; then also the two input gains and the three output gains."""
        return gain_space(cls(1.0, float(scales.needs_integral), 1.0, **scales.setting()), scales)

"""An evolving Takagi-Sugeno model, after the GSETSK of Nguyen, Zhou and Quek (2015)."""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from fuzzyctl._checks import finite_array, non_negative, positive, whole
from fuzzyctl._jit import Array, contiguous
from fuzzyctl.cluster.estimator import checked_rows
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Sugeno
from fuzzyctl.identify import _contest, evolving
from fuzzyctl.identify._labels import as_named, labels_of
from fuzzyctl.identify._table import FuzzyRegressor, checked_targets, column_names, variable

_MAX_MEMORY = 50_000_000  # floats
_LARGEST = 1e140


class _Learner(NamedTuple):
    forgetting: float
    is_linear: bool = False
    widening: float = 1.0  # of the default radius
    lifetime: float = 1.0  # of an idle rule, as a multiple of what `decay` gives


# For a clean stream, a noisy one, a noisy linear one that drifts, and one that does not. Only the first never rests.
_LEARNERS = (
    _Learner(0.94),
    _Learner(0.998, widening=1.5, lifetime=10.0),
    _Learner(0.98, is_linear=True),
    _Learner(1.0, is_linear=True),
)


def _fraction(name: str, value: float) -> float:
    if positive(name, value) > 1:
        raise FuzzyctlError(f"{name} must be above 0 and at most 1, not {value!r}.")
    return float(value)


@dataclass(repr=False, eq=False, kw_only=True)
class GSETSK(FuzzyRegressor):
    """A model that learns one sample at a time, in constant memory. It starts empty, and then predicts 0.

    A sample that no rule covers or predicts adds one, built from shared sets that may stretch and merge. Each rule's
    consequent follows its own recursive least squares, and a rule whose Hebbian potential has faded is removed.
    It needs no bounds and no units: the sets' radii follow each input's recent standard deviation.

    Unless `forgetting` is given, four candidates learn side by side: quick rules, steady rules, and a quick and a
    steady linear model. It estimates the noise from their errors, and is whichever has proved the best at that noise.

    Parameters
    ----------
    radius : of a new set, in standard deviations. Smaller gives more rules. By default 0.55 sqrt(inputs / 2),
        and 1.5 times that for the steady rules.
    h0 : instead, a fixed radius in the data's units, for all inputs or for each
    phi : the membership at one radius, which sets the overlap
    decay : the factor on each potential at each sample; 1 keeps every rule
    min_potential : a rule is removed below this. One that stops firing lasts 230 samples or more; a steady one, 2,300.
    forgetting : of the least squares; 1 never forgets. If it is given, there is one rule base and no contest.
    tolerance : an uncovered sample adds a rule only if its error exceeds this many standard deviations of the target
    max_rules : at this many, a new rule can only replace a faded one. By default 12 for each input, up to 200.

    Attributes
    ----------
    system_ : the present rules, as a `Sugeno` system
    n_rules_, n_born_, n_removed_, n_samples_seen_ : counts so far, for the candidate that leads
    forgetting_ : that candidate's forgetting factor
    sets_ : for each input, an array of (centre, radius)

    Examples
    --------
    >>> x = np.random.default_rng(0).uniform(-1, 1, (200, 1))
    >>> model = GSETSK()
    >>> errors = model.predict_then_learn(x, 2 * x[:, 0]) - 2 * x[:, 0]
    >>> bool(np.abs(errors[-20:]).max() < 0.01)
    True
    """

    radius: float | None = None
    h0: ArrayLike | None = None
    phi: float = 0.002
    decay: float = 0.99
    min_potential: float = 0.1
    forgetting: float | None = None
    tolerance: float = 0.01
    max_rules: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _pack(self, n: int, m: int) -> Array:
        """A row of settings for each candidate."""
        h0 = np.zeros(1) if self.h0 is None else finite_array("h0", self.h0).ravel()
        if h0.size not in (1, n) or (self.h0 is not None and h0.min() <= 0) or self.phi == 1:
            raise FuzzyctlError(
                f"h0 must be one radius above 0, or one for each of the {n} inputs; phi must be below 1."
            )
        capacity = min(12 * n, 200) if self.max_rules is None else whole("max_rules", self.max_rules)
        radius = None if self.radius is None else positive("radius", self.radius)
        phi = _fraction("phi", self.phi)
        decay = _fraction("decay", self.decay)
        least = non_negative("min_potential", self.min_potential)
        tolerance = non_negative("tolerance", self.tolerance)
        candidates = _LEARNERS if self.forgetting is None else [_Learner(_fraction("forgetting", self.forgetting))]
        radii = np.resize(h0, n)
        settings = [
            evolving.pack_settings(
                radii,
                m,
                1 if candidate.is_linear else capacity,
                radius=radius or 0.55 * (n / 2) ** 0.5 * candidate.widening,
                phi=phi,
                decay=decay ** (1 / candidate.lifetime),
                least=least,
                forgetting=candidate.forgetting,
                tolerance=tolerance,
            )
            for candidate in candidates
        ]
        if capacity > _MAX_MEMORY or evolving.sizes(settings[0])[0] > _MAX_MEMORY:
            raise FuzzyctlError(f"{capacity} rules of {n} inputs need over 400 MB; lower max_rules.")
        return np.array(settings)

    def _begin(self, names: tuple[list[str], list[str]], target_shape: tuple[int, ...]) -> None:
        self._seat(self._pack(*map(len, names)), np.empty(0))
        self._names = names
        self._target_shape = target_shape

    def _seat(self, settings: Array, first: Array) -> None:
        """Start a contest, in which the first candidate has this memory and the others have none."""
        self._settings = settings
        self._starts = np.cumsum([0, *(evolving.sizes(row)[0] for row in settings)])
        self._memory = np.pad(first, (0, self._starts[-1] - first.size))
        self._scores = np.zeros((len(settings), _contest.NOISE + int(settings[0, evolving.M])))

    def _stream(self, rows: Array, targets: Array) -> Array:
        out = np.empty((len(rows), len(self._names[1])))
        work = np.empty(evolving.sizes(self._settings[0])[1])
        self._memory = contiguous(self._memory)
        self._scores = contiguous(self._scores)
        settings, rows, targets = map(contiguous, (self._settings, rows, targets))
        _contest.stream(settings, np.array(self._starts), self._memory, self._scores, rows, targets, out, work)
        return out.reshape(len(rows), *self._target_shape)

    def _targets_as_fitted(self, y: ArrayLike) -> ArrayLike:
        if hasattr(self, "_target_labels") or not hasattr(self, "_names"):
            return super()._targets_as_fitted(y)
        # A learner from a file has only its names, to which primes were added where an input had the same one.
        labels = labels_of(y)
        return as_named("y", y, [name if name in labels else name.rstrip("'") for name in self._names[1]], "y")

    def _learn(self, X: ArrayLike, y: ArrayLike, afresh: bool) -> Array:
        before = dict(vars(self))
        try:
            rows = checked_rows(self, X, reset=afresh)
            targets = checked_targets(rows, y if afresh else self._targets_as_fitted(y))
            table = targets.reshape(len(rows), -1)
            if max(np.abs(rows).max(), np.abs(table).max()) > _LARGEST:
                raise FuzzyctlError(f"a value is beyond {_LARGEST:g}, where its square overflows; rescale the data.")
            if afresh:
                self._begin(column_names(self, y, table.shape[1]), targets.shape[1:])
                self._target_labels = labels_of(y)
            settings = self._pack(rows.shape[1], table.shape[1])
            if (settings[0, :3] != self._settings[0, :3]).any():
                raise FuzzyctlError("the number of outputs and max_rules cannot change in mid-stream; fit anew.")
        except (ValueError, TypeError):
            self.__dict__ = before  # A refused sample leaves the learner as it was.
            raise
        if len(settings) != len(self._settings):
            self._seat(settings, self._candidate(0)[1])
        self._settings = settings
        return self._stream(rows, table)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Forget everything, and learn the rows in order."""
        self._learn(X, y, afresh=True)
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn more rows, in order."""
        self.predict_then_learn(X, y)
        return self

    def predict_then_learn(self, X: ArrayLike, y: ArrayLike) -> Array:
        """As `partial_fit`, with X and y as for `fit`.

        Returns
        -------
        the prediction that was made for each row just before it was learnt, shaped like `y`
        """
        return self._learn(X, y, afresh=not hasattr(self, "_memory"))

    def predict(self, X: ArrayLike) -> Array:
        """The present model's output for each row."""
        if not hasattr(self, "_memory"):
            return np.zeros(len(finite_array("X", X)))
        return self._stream(checked_rows(self, X, reset=False), np.empty((0, 0)))

    def _candidate(self, which: int | None = None) -> tuple[Array, Array]:
        """The settings and the memory of a candidate; by default the leader's."""
        if not hasattr(self, "_memory"):
            raise NotFittedError("this GSETSK has not learnt anything yet; call fit or partial_fit.")
        c = int(self._scores[:, _contest.LEADS].argmax()) if which is None else which
        return self._settings[c], self._memory[self._starts[c] : self._starts[c + 1]]

    def _parts(self, which: int | None = None) -> tuple[Array, Array, Array, Array]:
        return evolving.parts(*self._candidate(which))

    @property
    def forgetting_(self) -> float:
        return float(self._candidate()[0][evolving.FORGETTING])

    @property
    def n_samples_seen_(self) -> int:
        return int(self._parts(0)[0][evolving.SEEN])

    @property
    def n_rules_(self) -> int:
        return int(self._parts()[0][evolving.LIVE])

    @property
    def n_born_(self) -> int:
        return int(self._parts()[0][evolving.BORN])

    @property
    def n_removed_(self) -> int:
        return int(self._parts()[0][evolving.REMOVED])

    @property
    def sets_(self) -> list[Array]:
        pairs = zip(self._parts()[2], evolving.usual_radii(*self._candidate()), strict=True)
        return [sets[sets[:, evolving.USERS] > 0, :2] * [1, radius] for sets, radius in pairs]

    @property
    def system_(self) -> Sugeno:  # type: ignore[override]
        (settings, memory) = self._candidate()
        stats = self._parts(0)[1]
        (_, _, sets, rules) = self._parts()
        rules = rules[: self.n_rules_]
        (n, m) = map(len, self._names)
        used = sets[np.arange(n), rules[:, 1 : 1 + n].astype(int)]
        sigma = evolving.usual_radii(settings, memory) / np.sqrt(-2 * settings[evolving.LOG_PHI])
        rows = rules[:, 1 + 2 * n :][:, : m * (n + 1)].reshape(-1, m, n + 1).copy()
        rows[..., n] -= np.einsum("roi,ri->ro", rows[..., :n], rules[:, 1 + n : 1 + 2 * n])
        both = [variable(name, ends) for name, ends in zip(chain(*self._names), stats[:, evolving.LOW :], strict=True)]
        widths = np.where(sigma > 0, used[..., evolving.REACH] * sigma, np.inf)
        return Sugeno.from_gaussians(both[:n], both[n:], used[..., evolving.CENTRE], widths, rows, and_method="min")

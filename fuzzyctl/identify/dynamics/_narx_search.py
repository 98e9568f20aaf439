"""Choose the lags and the rules of a NARX model by its free run on blocks that its fit left out."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.identify._tsk import candidate_sets
from fuzzyctl.identify.dynamics._narx_training import NARXParameters, StandardRecord
from fuzzyctl.identify.dynamics.recordings import BLOCKS, FOLDS, moving

FREE = 2**40  # a horizon that never ends
ORDERS = (1, 2, 3, 5, 8)
LONGEST_DELAY = 1000  # that is tried; it is then sought within an eighth of that
_FOLD_ORDER = (2, 1, 3, 0)  # A long record needs only the first in which its inputs move.
_SHORT_ROWS = 3000
_RIDGES = (3000.0, 300.0, 30.0, 1.0)  # over the number of samples
_MOST_PARAMETERS = 400
_SAMPLES_PER_PARAMETER = 12
_BRIEF_STEPS = 2
_LOW_ORDER = 2  # has no poles to spare for fitting disturbances
_FULL_TUNING_PRICE = 1.5  # a factor on its error, where brief tuning is tried too
_DIRECT_PRICE = 0.08  # of its error: what a model pays for a direct term, which no real loop can use
CLEARLY = 0.95  # of a simpler model's error


class _Prices(NamedTuple):
    """What a model pays, as a share of its error in validation."""

    order: float
    size: float  # for each further size of rules
    ridge: float  # for each weaker ridge


_USUAL_PRICES = _Prices(order=0.005, size=0.03, ridge=0.02)
# The held-out blocks of a short record lie close to the fitted ones, so validation flatters a flexible model.
_SHORT_PRICES = _Prices(order=0.03, size=0.15, ridge=0.3)


class Tuning(Enum):
    """How far a least-squares model is refined on its free run.

    The first steps remove its bias. On a short record, the later ones mostly fit the disturbances.
    """

    NONE = auto()
    BRIEF = auto()
    FULL = auto()


class ARXStructure(NamedTuple):
    """How many past values a model reads, the age of its newest input, and its tuning."""

    order: int
    lag: int
    tuning: Tuning


class CrossValidated(NamedTuple):
    """The held-out RMSE of a way of fitting, and its model for each fold."""

    error: float
    models: list[NARXParameters]


class CrossValidation:
    """Fits and validates on one record. With `held_out` false, both use all of it."""

    def __init__(self, record: StandardRecord, *, held_out: bool = True) -> None:
        self.record = record
        samples = record.samples
        self.everything = np.zeros(len(record.y), dtype=bool)
        self.everything[samples] = True
        self.everything[record.missing] = False
        self.is_short = samples.size <= _SHORT_ROWS
        folds = self._folds() if held_out else []
        self.fitted = [self.everything & ~held for held in folds] or [self.everything]
        self.held_out = folds or [self.everything]
        self._may_flatter = self.is_short and bool(folds)
        self.prices = _SHORT_PRICES if self._may_flatter else _USUAL_PRICES

    def _folds(self) -> list[Array]:
        """A held-out part in which nothing moves validates nothing, so it is no fold."""
        record = self.record
        folds = {}
        blocks = np.split(record.samples, np.ceil(np.arange(1, BLOCKS) * record.samples.size / BLOCKS).astype(int))
        signals = record.y if self.is_short else record.u
        for fold in _FOLD_ORDER:
            own = [block[self.everything[block]] for block in blocks[fold::FOLDS]]
            own = [block for block in own if len(block) > 1]
            if any(moving(signals[block], np.ptp(signals, axis=0)).any() for block in own):
                folds[fold] = np.zeros(len(record.y), dtype=bool)
                folds[fold][np.concatenate(own)] = True
                if not self.is_short:
                    break
        return [folds[fold] for fold in sorted(folds)]

    def error(self, model: NARXParameters, counted: Array, horizon: int = FREE) -> float:
        """The mean square over some samples."""
        return model.normal_equations(self.record, horizon, counted)[0]

    def validate(self, fit: Callable[[int, Array], NARXParameters]) -> CrossValidated:
        """`fit` gets the number of a fold and the samples that it may see."""
        models = [fit(i, counted) for i, counted in enumerate(self.fitted)]
        errors = [self.error(model, held) for model, held in zip(models, self.held_out, strict=True)]
        return CrossValidated(float(np.sqrt(np.mean(errors))), models)

    def held_out_error(self, run: Array) -> float:
        """That of some other model's run over the record."""
        return float(np.sqrt(np.mean([np.mean((run[held] - self.record.y[held]) ** 2) for held in self.held_out])))

    def lags(self) -> list[int]:
        """Those worth trying. Dead time shows in the errors of one-step and of free-running ARX fits."""
        samples = self.record.samples
        lags = {0, 1}
        options = np.unique(np.geomspace(1, np.clip(samples.size // 10, 2, LONGEST_DELAY), 60).astype(int)).tolist()

        some = samples[:: 1 + samples.size // (2 * _SHORT_ROWS)]

        def error(order: int, horizon: int, lag: int) -> float:
            return self.error(NARXParameters.linear(self.record, order, lag, some), self.everything, horizon)

        for probe in (partial(error, 2, FREE), partial(error, 3, 1)) if samples.size > 60 else ():
            rough = min(options, key=probe)
            lags.add(min(range(rough - rough // 8, rough + rough // 8 + 1), key=probe))
        return sorted(lags)

    def orders(self) -> list[int]:
        """Those for which there are samples enough."""
        channels = self.record.u.shape[1] + self.record.y.shape[1]
        return [order for order in ORDERS if order == 1 or 8 * order * channels <= self.record.samples.size]

    def tunings(self, order: int) -> list[Tuning]:
        """Those worth trying."""
        return list(Tuning) if self._may_flatter and order > _LOW_ORDER else [Tuning.NONE, Tuning.FULL]

    def arx(self, structure: ARXStructure, counted: Array) -> NARXParameters:
        """ARX by least squares, and then tuned."""
        model = NARXParameters.linear(self.record, structure.order, structure.lag, np.flatnonzero(counted))
        if structure.tuning is Tuning.NONE:
            return model
        if structure.tuning is Tuning.BRIEF:
            return model.refined(self.record, counted, FREE, 0.0, _BRIEF_STEPS)
        options = [model.refined(self.record, counted, horizon, 0.0, 8) for horizon in (30, FREE)]
        return min(options, key=lambda option: self.error(option, counted)).refined(self.record, counted, FREE, 0.0, 25)

    def validated_arx(self, structure: ARXStructure) -> CrossValidated:
        """Of `arx`."""
        return self.validate(lambda _, counted: self.arx(structure, counted))

    def best_arx(self, fits: Mapping[ARXStructure, CrossValidated]) -> ARXStructure:
        """After each has paid for its order and its tuning."""

        def priced(structure: ARXStructure) -> float:
            merit = _merit(structure, fits[structure].error, self.prices.order)
            if structure.tuning is Tuning.FULL and Tuning.BRIEF in self.tunings(structure.order):
                return _FULL_TUNING_PRICE * merit
            return merit

        return min(fits, key=priced)


def _merit(structure: ARXStructure, error: float, order_price: float) -> float:
    """Of a linear model: a higher order must earn its keep, and so must a direct term."""
    return error * (1 + order_price * structure.order) * (1.0 if structure.lag else 1 + _DIRECT_PRICE)


class _Growth(NamedTuple):
    """A way to grow rules: from which linear model, which of its starting sets, and which of the ridges."""

    structure: ARXStructure
    size: int
    ridge: int


class GrownRules(NamedTuple):
    """The held-out RMSE of some rules, their parameters for each fold, and the weight of their regularisation."""

    error: float
    models: list[NARXParameters]
    ridge: float


class RuleSearch:
    """Grows rules from the linear models that have been tried. `errors` is the best so far, by number of rules."""

    def __init__(
        self,
        search: CrossValidation,
        linear: Mapping[ARXStructure, CrossValidated],
        max_rules: int,
        progress: Callable[[float], None],
    ) -> None:
        self.search = search
        self.linear = linear
        self.progress = progress
        self.errors: dict[int, float] = {}
        self._tried: dict[_Growth, CrossValidated] = {}
        self._clusters: dict[tuple[int, int, int], list[Array]] = {}
        starts = {structure: self._premises(linear[structure].models[0], max_rules) for structure in self._structures()}
        self._starts = {structure: sets for structure, sets in starts.items() if sets}

    def _structures(self) -> list[ARXStructure]:
        """Nonlinearity hides the true order and lag from a linear fit, so others than the best are tried too."""
        tuned = (key for key in self.linear if key.tuning is Tuning.FULL)
        merits = {key: _merit(key, self.linear[key].error, _USUAL_PRICES.order) for key in tuned}
        best = min(merits, key=merits.__getitem__)
        alike = [key for key in merits if key.order in (best.order, 2, 3, 5) and key.lag == best.lag]
        plain = [key for key in merits if key.order in (2, 3) and key.lag == 1 and key not in alike]
        return alike + [key for key in plain if merits[key] < 1.5 * merits[best]]

    def _premises(self, model: NARXParameters, max_rules: int) -> list[tuple[Array, Array]]:
        """Starting sets on each output's last value and change and each input, for ever more rules."""
        record = self.search.record
        ny = record.y.shape[1]
        samples = record.samples
        premise = np.arange(ny + record.u.shape[1]) * model.order
        if model.order > 1:
            premise = np.sort(np.append(premise, premise[:ny] + 1))
        phi = record.table(model.order, model.lag, samples[:: 1 + samples.size // _SHORT_ROWS])[0]
        x = (phi * model.scale[: phi.shape[1]])[:, premise]
        most = min(
            max_rules,
            1 + samples.size * ny // (_SAMPLES_PER_PARAMETER * model.rows.size),
            _MOST_PARAMETERS // (model.rows.size + 2 * premise.size),
        )
        key = model.lag, premise.size, most  # Orders differ in their consequents alone.
        if key not in self._clusters:
            self._clusters[key] = [np.array([c, np.log(w)]) for c, w in candidate_sets(x, x[:, :0], most)[1:]]
        return [(premise, sets) for sets in self._clusters[key]]

    def _strength(self, ridge: int) -> float:
        return _RIDGES[ridge] / self.search.record.samples.size

    def _grown(self, way: _Growth, fold: int, counted: Array) -> NARXParameters:
        """Rules start as the linear model and part on ever longer horizons; or go on from the next stronger ridge."""
        record = self.search.record
        ridge = self._strength(way.ridge)
        stronger = way._replace(ridge=way.ridge - 1)
        if way.ridge and (self.search.is_short or stronger in self._tried):
            return self._validated(stronger).models[fold].refined(record, counted, FREE, ridge, 40)
        linear = self.linear[way.structure].models[fold]
        (premise, sets) = self._starts[way.structure][way.size]
        model = replace(linear, premise=premise, sets=sets, rows=np.repeat(linear.rows, sets.shape[1], axis=0))
        options = [model, model.refined(record, counted, 20, ridge, 25)]
        best = min(options, key=lambda option: self.search.error(option, counted))
        return best.refined(record, counted, FREE, ridge, 40)

    def _validated(self, way: _Growth) -> CrossValidated:
        if way not in self._tried:
            self._tried[way] = fit = self.search.validate(partial(self._grown, way))
            rules = len(fit.models[0].rows)
            self.errors[rules] = min(self.errors.get(rules, np.inf), fit.error)
            self.progress(min(0.2 + 0.04 * len(self._tried), 0.95))
        return self._tried[way]

    def _priced(self, way: _Growth) -> float:
        prices = self.search.prices
        price = prices.size * way.size + prices.order * way.structure.order + prices.ridge * way.ridge
        return self._validated(way).error * (1 + price)

    def _steady(self, way: _Growth) -> float:
        """On a short record a low error may be luck, so it must also hold under the next stronger ridge."""
        if not self.search.is_short:
            return self._priced(way)
        return (self._priced(way) + self._priced(way._replace(ridge=max(way.ridge - 1, 0)))) / 2

    def _first_ways(self) -> list[_Growth]:
        """Few rules and a middling ridge, for each structure. A short record tries fewer, and a stronger one."""
        if self.search.is_short:
            return [_Growth(key, size, 1) for key, sets in self._starts.items() for size in range(min(len(sets), 2))]
        return [_Growth(key, min(len(sets) - 1, 1), 2) for key, sets in self._starts.items()]

    def best(self, linear_error: float) -> GrownRules | None:
        """Choose the structure, the ridge and then the size. None if one rule does as well."""
        if not self._starts:
            return None
        way = min(self._first_ways(), key=self._steady)
        way = min((way._replace(ridge=ridge) for ridge in range(len(_RIDGES))), key=self._steady)
        if self._priced(way) < 1.1 * linear_error:
            way = min((way._replace(size=size) for size in range(len(self._starts[way.structure]))), key=self._steady)
        if not self._priced(way) < CLEARLY * linear_error:
            return None
        return GrownRules(*self._validated(way), self._strength(way.ridge))

"""Identify a plant from a record of its inputs and outputs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from fuzzyctl._checks import finite_array, positive, whole
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Sugeno
from fuzzyctl.identify._labels import as_fitted, labels_of, usual_names
from fuzzyctl.identify._narx_model import MAX_ORDER, NARXModel, regressor_names
from fuzzyctl.identify._narx_training import Candidate, Record
from fuzzyctl.identify._table import variable
from fuzzyctl.identify._tsk import candidate_sets
from fuzzyctl.loop import trim

MIN_ROWS, MAX_CHANNELS = 40, 12
_FREE = 2**40  # a horizon that never ends
_SEARCH_ROWS, _FINAL_ROWS, _PIECES = 24_000, 200_000, 8
_ORDERS = (1, 2, 3, 5, 8)


def _signals(name: str, values: Any) -> tuple[Array, list[str]]:
    array = finite_array(name, values)
    if array.ndim not in (1, 2) or not array.size or array.size > MAX_CHANNELS * len(array):
        raise FuzzyctlError(f"{name} needs one row for each sample and 1 to {MAX_CHANNELS} columns, not {array.shape}.")
    array = array.reshape(len(array), -1)
    given = [*getattr(values, "columns", [getattr(values, "name", None)] * array.shape[1])]
    usual = usual_names(name, len(given))
    return array, [own if isinstance(own, str) and own else plain for own, plain in zip(given, usual, strict=True)]


def _bounds(y: Array) -> Array:
    """An extreme at which an output lingers in several visits is a limit. Otherwise a run is only kept finite."""
    low, high, bounds = y.min(axis=0), y.max(axis=0), []
    for extreme, beyond in ((low, low - 20 * (high - low)), (high, high + 20 * (high - low))):
        held = (y[1:] == extreme) & (y[:-1] == extreme) & np.maximum.accumulate(y != y[0])[1:]
        crowd = (np.abs(y - extreme) < 0.02 * (high - low)).sum(axis=0)
        bounds.append(np.where((held.sum(axis=0) >= 5) & (held.sum(axis=0) > 0.5 * crowd), extreme, beyond))
    return np.column_stack(bounds)


def _pieces(first: int, end: int, most: int) -> list[tuple[int, int]]:
    if end - first <= most:
        return [(first, end)]
    length = most // _PIECES
    return [(start, start + length) for start in np.linspace(first, end - length, _PIECES).astype(int).tolist()]


class _Search:
    """Chooses a model by free-run error on blocks that its fit left out."""

    def __init__(self, record: Record) -> None:
        self.record, samples = record, record.samples
        self.everything = np.zeros(len(record.y), dtype=bool)
        self.everything[samples] = True
        block = np.zeros(len(record.y), dtype=np.int64)
        block[samples] = np.arange(samples.size) * 8 // samples.size
        folds = range(4) if samples.size <= 3000 else [2]
        self.held_out = [self.everything & (block % 4 == fold) for fold in folds]

    def validate(self, fit: Callable[[int, Array], Candidate]) -> tuple[float, list[Candidate]]:
        """The held-out RMSE of a way of fitting, and its model for each fold."""
        models = [fit(i, self.everything & ~held) for i, held in enumerate(self.held_out)]
        errors = [model.sweep(self.record, _FREE, held)[0] for model, held in zip(models, self.held_out, strict=True)]
        return float(np.sqrt(np.mean(errors))), models

    def lags(self, order: int | None, lag: int | None) -> list[tuple[int, int]]:
        """Pairs of order and lag to try. Dead time shows in the errors of one-step and of free-running ARX fits."""
        samples = self.record.samples
        options = np.unique(np.geomspace(1, min(max(samples.size // 10, 2), 1000), 60).astype(int)).tolist()
        lags = {0, 1} if lag is None else {lag}
        for probe, horizon in ((2, _FREE), (3, 1)) if lag is None and samples.size > 60 else ():

            def error(d: int) -> float:
                model = Candidate.linear(self.record, probe, d, samples)  # noqa: B023
                return model.sweep(self.record, horizon, self.everything)[0]  # noqa: B023

            rough = min(options, key=error)
            lags.add(min(range(rough - rough // 8, rough + rough // 8 + 1), key=error))
        channels = self.record.u.shape[1] + self.record.y.shape[1]
        orders = [order] if order else [n for n in _ORDERS if n == 1 or 8 * n * channels <= samples.size]
        return [(n, d) for n in orders for d in sorted(lags)]

    def linear(self, order: int, lag: int, tuned: bool, fold: int, counted: Array, steps: int = 25) -> Candidate:
        """ARX by least squares, and if `tuned`, refined on its simulation error."""
        model = Candidate.linear(self.record, order, lag, np.flatnonzero(counted))
        if not tuned:
            return model
        options = [model.refined(self.record, counted, horizon, 0.0, steps // 3) for horizon in (30, _FREE)]
        best = min(options, key=lambda option: option.sweep(self.record, _FREE, counted)[0])
        return best.refined(self.record, counted, _FREE, 0.0, steps)

    def premises(self, model: Candidate, max_rules: int) -> list[tuple[Array, Array]]:
        """Starting sets on each output's last value and change and each input, for ever more rules."""
        ny, samples = self.record.y.shape[1], self.record.samples
        channels = np.arange(ny + self.record.u.shape[1]) * model.order
        premise = np.sort(np.append(channels, channels[: ny * (model.order > 1)] + 1))
        phi = self.record.table(model.order, model.lag, samples[:: 1 + samples.size // 3000])[0]
        x = (phi * model.scale[: phi.shape[1]])[:, premise]
        most = min(
            max_rules, 1 + samples.size * ny // (12 * model.rows.size), 400 // (model.rows.size + 2 * premise.size)
        )
        return [(premise, np.array([c, np.log(w)])) for c, w in candidate_sets(x, x[:, :0], most)[1:]]

    def grow(self, linear: Candidate, premise: Array, sets: Array, ridge: float, counted: Array) -> Candidate:
        """Rules that all start as the linear model, and then part on ever longer horizons."""
        model = replace(linear, premise=premise, sets=sets, rows=np.repeat(linear.rows, sets.shape[1], axis=0))
        options = [model, model.refined(self.record, counted, 20, ridge, 25)]
        best = min(options, key=lambda option: option.sweep(self.record, _FREE, counted)[0])
        return best.refined(self.record, counted, _FREE, ridge, 40)


class NARX(BaseEstimator):
    """A fuzzy model of a plant's dynamics, chosen and refined by how well it runs freely.

    Lags, dead time, the number of rules and their regularisation are chosen by free-run error on held-out blocks.
    If more rules do not help, the model is one linear rule. Samples must be evenly spaced.

    Parameters
    ----------
    max_rules : the most rules to try
    order, lag : fix how many past values are read, and the age of the newest input. With `order`, `max_rules=1`
        and `refine=False`, this is a plain linear ARX model.
    refine : whether to tune on simulation error
    dt : the sample time, for the plant
    random_state : accepted for convention; the method draws nothing at random

    Attributes
    ----------
    plant_ : the model as a `NARXModel`, at rest at the median output, which `simulate` and `fz.save` take
    system_ : its rules
    order_, lag_ : as chosen
    validation_ : held-out RMSE over the outputs' standard deviation, by number of rules
    """

    def __init__(
        self,
        *,
        max_rules: int = 8,
        order: int | None = None,
        lag: int | None = None,
        refine: bool = True,
        dt: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.max_rules = max_rules
        self.order = order
        self.lag = lag
        self.refine = refine
        self.dt = dt
        self.random_state = random_state

    def fit(self, u: Any, y: Any, progress: Callable[[float], None] = lambda share: None) -> Self:
        """Fit to inputs and outputs, each (samples,) or (samples, channels). y[k] is measured as u[k] is applied."""
        (inputs, input_names), (outputs, output_names) = _signals("u", u), _signals("y", y)
        order = self.order and whole("order", self.order)
        lag = None if self.lag is None else whole("lag", self.lag, 0)
        if len(inputs) != len(outputs) or len(inputs) < max(MIN_ROWS, 4 * (order or 0)) or (order or 0) > MAX_ORDER:
            raise FuzzyctlError(
                f"u has {len(inputs)} rows and y has {len(outputs)}. They must be equal, and at least {MIN_ROWS} "
                f"and four times the order (at most {MAX_ORDER}); record for longer."
            )
        both, names = np.hstack([outputs, inputs]), output_names + input_names
        for i in np.flatnonzero(np.ptp(both, axis=0) == 0).tolist():
            kind = "output" if i < outputs.shape[1] else "input"
            raise FuzzyctlError(
                f"the {kind} {names[i]!r} is constant, so it shows nothing of the plant; record it varying."
            )
        if len(set(names)) < len(names):
            raise FuzzyctlError(f"each input and output needs its own name, but they are {', '.join(names)}.")
        mean, spread, ny = both.mean(axis=0), both.std(axis=0), outputs.shape[1]
        scaled_y, scaled_u = (np.ascontiguousarray(a) for a in np.split((both - mean) / spread, [ny], axis=1))
        first = order or min(max(_ORDERS), len(both) // 16)
        record = Record(scaled_u, scaled_y, _pieces(first, len(both), _SEARCH_ROWS), _bounds(scaled_y))
        whole_record = replace(record, pieces=_pieces(first, len(both), _FINAL_ROWS))
        with threadpool_limits(1), np.errstate(all="ignore"):
            model = self._choose(_Search(record), _Search(whole_record), order, lag, progress)
        self.order_, self.lag_ = model.order, model.lag
        self._input_labels, self._output_labels = labels_of(u), labels_of(y)
        self.system_ = _system(model, both, mean, spread, (output_names, input_names))
        self.plant_ = self._plant(inputs, outputs, mean[:ny, None] + spread[:ny, None] * record.bounds)
        return self

    def _choose(
        self, search: _Search, final: _Search, order: int | None, lag: int | None, progress: Callable[[float], None]
    ) -> Candidate:
        record, pairs, trials = search.record, search.lags(order, lag), {}
        for n, d in pairs:
            for tuned in {False, self.refine}:
                trials[n, d, tuned] = search.validate(partial(search.linear, n, d, tuned))
            progress(0.2 * len(trials) / (2 * len(pairs)))

        def merit(key: tuple[int, int, bool]) -> float:
            """A higher order must earn its keep, and so must a direct term, which no real loop can use."""
            return trials[key][0] * (1 + 0.005 * key[0]) * (1.0 if key[1] else 1.08)

        n, d, tuned = chosen = min(trials, key=merit)
        self.validation_ = {1: trials[chosen][0]}
        best = self._with_rules(search, trials, merit, progress) if self.refine else None
        if best is None:
            return final.linear(n, d, tuned, 0, final.everything)
        models, ridge = best
        start = min(models, key=lambda model: model.sweep(final.record, _FREE, final.everything)[0])
        return start.refined(final.record, final.everything, _FREE, ridge, 40 if len(record.y) < 100_000 else 10)

    def _with_rules(
        self, search: _Search, trials: dict[Any, Any], merit: Any, progress: Callable[[float], None]
    ) -> tuple[list[Candidate], float] | None:
        """The best models with several rules and their ridge, if they clearly beat the linear one."""
        tried: dict[tuple[Any, int, int], tuple[float, list[Candidate]]] = {}
        best = min((key for key in trials if key[2]), key=merit)
        # Nonlinearity hides the true order and lag from a linear fit, so others are tried too.
        keys = [key for key in trials if key[2] and key[0] in (best[0], 2, 3, 5) and key[1] == best[1]]
        plain = [key for key in trials if key[2] and key[0] in (2, 3) and key[1] == 1 and key not in keys]
        keys += [key for key in plain if merit(key) < 1.5 * merit(best)]
        options = {key: search.premises(trials[key][1][0], whole("max_rules", self.max_rules)) for key in keys}
        if self.validation_[1] < 1e-7 or not any(options.values()):
            return None
        ridges = (10.0 / search.record.samples.size * np.array([300, 30, 3, 0.1])).tolist()

        def error(key: Any, size: int, r: int) -> float:
            if (key, size, r) not in tried:
                linear, sets = trials[key][1], options[key][size]
                if r and (short or (key, size, r - 1) in tried):  # Each ridge continues from the stronger one.
                    error(key, size, r - 1)
                    start = tried[key, size, r - 1][1]
                    tried[key, size, r] = search.validate(
                        lambda i, c: start[i].refined(search.record, c, _FREE, ridges[r], 40)
                    )
                else:
                    tried[key, size, r] = search.validate(lambda i, c: search.grow(linear[i], *sets, ridges[r], c))
                rules = sets[1].shape[1]
                self.validation_[rules] = min(self.validation_.get(rules, np.inf), tried[key, size, r][0])
                progress(min(0.2 + 0.04 * len(tried), 0.95))
            return tried[key, size, r][0] * (1 + 0.03 * size + 0.005 * key[0] + 0.02 * r)

        def steady(key: Any, size: int, r: int) -> float:
            """On a short record a low error may be luck, so it must also hold under the next stronger ridge."""
            return (error(key, size, r) + error(key, size, max(r - 1, 0))) / 2 if short else error(key, size, r)

        short, keys = len(search.held_out) > 1, [key for key in keys if options[key]]
        sizes = {key: sorted({0 if short else 1, 1} & set(range(len(options[key])))) or [0] for key in keys}
        key, size, r = min(((k, s, 1 if short else 2) for k in keys for s in sizes[k]), key=lambda c: steady(*c))
        r = min(range(len(ridges)), key=lambda r: steady(key, size, r))
        if error(key, size, r) < 1.1 * self.validation_[1]:
            size = min(range(len(options[key])), key=lambda size: steady(key, size, r))
        return (tried[key, size, r][1], ridges[r]) if error(key, size, r) < 0.95 * self.validation_[1] else None

    def _plant(self, u: Array, y: Array, bounds: Array) -> NARXModel:
        limits, covered = (tuple(zip(a.min(axis=0).tolist(), a.max(axis=0).tolist(), strict=True)) for a in (u, y))
        depth = self.order_ + max(self.lag_, 1) - 1
        plant = NARXModel(
            self.system_,
            self.order_,
            self.lag_,
            tuple(map(tuple, bounds.tolist())),
            covered,
            dt=positive("dt", self.dt),
            input_limits=limits[0] if len(limits) == 1 else limits,
            x0=(*np.tile(np.median(y, axis=0), self.order_), *np.tile(np.median(u, axis=0), depth)),
            u0=tuple(np.median(u, axis=0)),
        )
        try:
            return trim(plant, output=float(np.median(y)))
        except FuzzyctlError:  # Several channels, or no rest point there.
            return plant

    def simulate(self, u: Any, y_first: Any) -> Array:
        """A free run as long as `u`, which starts with the given outputs and sees no later ones.

        The columns of a DataFrame are matched by name to those that were fitted.
        """
        check_is_fitted(self)
        return self.plant_.simulate(
            as_fitted("u", u, self._input_labels), as_fitted("y_first", y_first, self._output_labels)
        )


def _system(model: Candidate, both: Array, mean: Array, spread: Array, names: tuple[list[str], list[str]]) -> Sugeno:
    """The rules in the record's units, giving the next outputs themselves."""
    ny, order, n = len(names[0]), model.order, model.rows.shape[2] - 1
    is_change = np.array([channel < ny and j > 0 for channel in range(len(mean)) for j in range(order)])
    origin, unit = np.repeat(mean, order) * ~is_change, np.repeat(spread, order) / model.scale[:n]
    rows = model.rows * (spread[:ny] / model.scale[n:])[:, None]
    rows[..., :n] /= unit
    rows[..., n] -= rows[..., :n] @ origin
    rows[:, np.arange(ny), np.arange(ny) * order] += 1
    centres, widths = np.zeros((len(rows), n)), np.full((len(rows), n), np.inf)
    centres[:, model.premise] = origin[model.premise] + unit[model.premise] * model.sets[0]
    widths[:, model.premise] = unit[model.premise] * np.exp(model.sets[1])
    inputs = [
        variable(name, np.diff(both[:, j // order]) if is_change[j] else both[:, j // order])
        for j, name in enumerate(regressor_names(*names, order, model.lag))
    ]
    outputs = [variable(f"{name}(k)", column) for name, column in zip(names[0], both.T, strict=False)]
    return Sugeno.from_gaussians(inputs, outputs, centres, widths, rows, name="NARX")

"""Identify a plant from records of its inputs and outputs."""

import warnings
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fuzzyctl._checks import finite_array, positive, whole
from fuzzyctl._jit import Array, one_thread
from fuzzyctl.errors import FuzzyctlError, ModelWarning
from fuzzyctl.identify._labels import as_fitted, labels_of
from fuzzyctl.identify.dynamics._assessment import FIRST_ROWS
from fuzzyctl.identify.dynamics._bad_samples import Screened, filled_in, screened
from fuzzyctl.identify.dynamics._choice import Contest, Model, Offer
from fuzzyctl.identify.dynamics._narx_model import MAX_ORDER
from fuzzyctl.identify.dynamics._other_causes import other_columns
from fuzzyctl.identify.dynamics._prediction import error_filters, foreseen
from fuzzyctl.identify.dynamics._process_model import ProcessModel
from fuzzyctl.identify.dynamics._recordings import Recordings, Signals, each_recording


def _finished(offer: Offer) -> Model:
    limits = offer.quality.inputs
    return offer.plant.replace(quality=offer.quality, input_limits=limits[0] if len(limits) == 1 else limits)


class NARX(BaseEstimator):
    """The simplest model of a plant's dynamics that its records support, checked before it is offered.

    Process models (gain, lags or an integrator, dead time), linear ARX, fuzzy NARX and rules with an unmeasured stage
    compete by how well they run freely on held-out blocks. One step test is enough for the first kind. Samples must
    be evenly spaced. If no model passes its checks, the best is given with a `ModelWarning`, and `quality_` holds its
    faults.

    Parameters
    ----------
    max_rules : the most rules to try. With 1, the model is the best linear one.
    order, lag : fix how many past values are read, and the age of the newest input. No process model is then tried,
        and feedback is not looked for. With both, `max_rules=1` and `refine=False`, this is plain ARX.
    refine : whether to tune on simulation error
    robust : whether to look for spikes, bursts and error values, and treat them as missing
    dt : the sample time, for the plant
    random_state : accepted for convention; the method draws nothing at random

    Attributes
    ----------
    plant_ : a `ProcessModel`, `NARXModel` or `TwoStageModel` at rest, for `print`, `fz.simulate` and `fz.save`
    quality_ : its `Quality`
    linear_ : likewise the best linear model, which may be the same
    system_ : the model as rules
    missing_ : for each recording, a mask (samples, outputs) of the readings that were NaN or found false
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
        robust: bool = True,
        dt: float = 1.0,
        random_state: int | np.random.Generator | None = None,
    ) -> None:
        self.max_rules = max_rules
        self.order = order
        self.lag = lag
        self.refine = refine
        self.robust = robust
        self.dt = dt
        self.random_state = random_state

    def fit(
        self,
        u: Signals,
        y: Signals,
        progress: Callable[[float], None] = lambda share: None,
        *,
        reference: Signals | None = None,
        others: Signals | Callable[[], Signals] | None = None,
    ) -> Self:
        """Fit to inputs and outputs, each (samples,) or (samples, channels), or a list with one for each recording.

        y[k] is measured as u[k] is applied, and is NaN where it is missing. If the log is of a closed loop, give its
        `reference` too. `others` are the log's other columns, or a function that gives them when they are needed: the
        model fails if it credits its inputs with what one of those did.
        """
        recordings = Recordings.of(u, y, reference)
        order = None if self.order is None else whole("order", self.order)
        lag = None if self.lag is None else whole("lag", self.lag, 0)
        if order and (order > MAX_ORDER or 4 * order > min(len(part.y) for part in recordings.parts)):
            raise FuzzyctlError(f"order is at most {MAX_ORDER}, and needs four times as many rows; record for longer.")
        dt, max_rules = positive("dt", self.dt), whole("max_rules", self.max_rules)

        def columns() -> dict[str, list[Array]]:
            return {} if others is None else other_columns(others() if callable(others) else others, recordings)

        with one_thread(), np.errstate(all="ignore"):
            recordings, notes = screened(recordings, dt) if self.robust else Screened(filled_in(recordings), [])
            contest = Contest(recordings, dt, max_rules, order, lag, self.refine, progress)
            winner = contest.winner(columns).saying(notes=notes)
            linear = winner if winner.plant.needs_feedback else contest.linear
            self._error_filters = error_filters(recordings, winner.runs)
        self._input_labels, self._output_labels = (labels_of(each_recording(signals)[0]) for signals in (u, y))
        self.plant_, self.linear_, self.quality_ = _finished(winner), _finished(linear), winner.quality
        self.system_, self.validation_ = self.plant_.system, contest.errors
        self.missing_ = [part.missing for part in recordings.parts]
        self.order_, self.lag_ = self.plant_.order, self.plant_.lag
        if contest.is_open and not self.quality_.passed:
            warnings.warn(f"Do not use this model. {' '.join(self.quality_.faults)}", ModelWarning, stacklevel=2)
        return self

    def simulate(self, u: ArrayLike, y_first: ArrayLike) -> Array:
        """A free run as long as `u`, which starts with the given outputs and sees no later ones.

        The columns of a DataFrame are matched by name to those that were fitted.
        """
        check_is_fitted(self)
        return self.plant_.simulate(
            as_fitted("u", u, self._input_labels), as_fitted("y_first", y_first, self._output_labels)
        )

    def predict(self, u: ArrayLike, y: ArrayLike, steps: int = 1, *, first: int | None = None) -> Array:
        """Each output as foreseen `steps` samples earlier, from the outputs until then and the inputs until now.

        It is the free run, corrected by what its errors so far tell of its next ones; for an unstable plant, an
        observer's prediction. The `first` outputs set the
        state and are returned as they are; by default, 50 more than the dead time, or a quarter of a short record.
        """
        check_is_fitted(self)
        measured = finite_array("y", as_fitted("y", y, self._output_labels))
        if measured.ndim == 0 or len(measured) != len(finite_array("u", u)):
            raise FuzzyctlError("a prediction needs as many rows of y as of u. For a free run, use simulate.")
        if first is None:
            first = max(min(FIRST_ROWS + self.plant_.dead_samples, len(measured) // 4), 1)
        inputs = as_fitted("u", u, self._input_labels)
        run = self.plant_.simulate(inputs, measured[: whole("first", first)])
        if isinstance(self.plant_, ProcessModel) and self.plant_.needs_feedback:
            predictors = self.plant_.predictors(np.column_stack([finite_array("u", inputs)]))
            each = zip(predictors, np.column_stack([measured]).T, self._error_filters, strict=True)
            ahead = [own.ahead(output, taps, whole("steps", steps), first) for own, output, taps in each]
            return np.column_stack(ahead).reshape(run.shape)
        errors = (measured - run).reshape(len(run), -1)
        return run + foreseen(errors, self._error_filters, whole("steps", steps)).reshape(run.shape)

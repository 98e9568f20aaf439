"""Identify a plant from records of its inputs and outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fuzzyctl._checks import finite_array, positive, whole
from fuzzyctl._jit import Array, one_thread
from fuzzyctl._notices import announced, warn
from fuzzyctl.errors import FuzzyctlError, ModelWarning
from fuzzyctl.identify._labels import as_fitted, labels_of
from fuzzyctl.identify.dynamics._candidates import CandidateModel, Identification, Model
from fuzzyctl.identify.dynamics._choice import Selection
from fuzzyctl.identify.dynamics._narx_model import MAX_ORDER
from fuzzyctl.identify.dynamics._other_causes import other_columns
from fuzzyctl.identify.dynamics._process_model import ProcessModel
from fuzzyctl.identify.dynamics.bad_samples import Screened, filled_in, screened
from fuzzyctl.identify.dynamics.learnt_plant import FIRST_ROWS
from fuzzyctl.identify.dynamics.recordings import Recordings, Signals, each_recording
from fuzzyctl.identify.dynamics.residuals import error_filters, foreseen


def _finished(candidate: CandidateModel) -> Model:
    limits = candidate.quality.inputs
    return candidate.plant.replace(quality=candidate.quality, input_limits=limits[0] if len(limits) == 1 else limits)


@dataclass(repr=False, eq=False, kw_only=True)
class NARX(BaseEstimator):
    """The simplest model of a plant's dynamics that its records support, checked before it is offered.

    Process models (FOPDT, SOPDT or integrating), linear ARX, fuzzy NARX and rules with an unmeasured stage compete by
    their simulation error on held-out blocks. One step test is enough for the first kind. Samples must be evenly
    spaced. If no model passes its checks, the best is given with a `ModelWarning`, and `quality_` holds its faults.

    Parameters
    ----------
    max_rules : the most rules to try. With 1, the model is the best linear one.
    order, lag : fix how many past values are read, and the age of the newest input. No process model is then tried,
        and feedback is not looked for. With both, `max_rules=1` and `refine=False`, this is plain ARX.
    refine : whether to tune on simulation error
    robust : whether to look for spikes, bursts and error values, and treat them as missing
    dt : the sample time in seconds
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

    Examples
    --------
    >>> t = np.arange(100.0)
    >>> y = 2 * (1 - np.exp(-np.maximum(t - 13, 0) / 8))
    >>> print(NARX(dt=1.0).fit(1.0 * (t >= 10), y).plant_.processes[0][0].written())
    2 / (8 s + 1)
    """

    max_rules: int = 8
    order: int | None = None
    lag: int | None = None
    refine: bool = True
    robust: bool = True
    dt: float = 1.0
    random_state: int | np.random.Generator | None = None

    @announced("identifying a model")
    def fit(
        self,
        u: Signals,
        y: Signals,
        progress: Callable[[float], None] = lambda share: None,
        *,
        reference: Signals | None = None,
        others: Signals | Callable[[], Signals] | None = None,
    ) -> Self:
        """Choose, fit and validate a model.

        Parameters
        ----------
        u, y : inputs and outputs, each (samples,) or (samples, channels), or a list with one for each recording.
            y[k] is measured as u[k] is applied, and is NaN where it is missing.
        progress : is called with the share of the work that is done
        reference : the set-point, if the log is of a closed loop
        others : the log's other columns, or a function that gives them when they are needed. The model fails if it
            credits its inputs with what one of those did.

        Returns
        -------
        this estimator
        """
        recordings = Recordings.of(u, y, reference)
        order = None if self.order is None else whole("order", self.order)
        lag = None if self.lag is None else whole("lag", self.lag, 0)
        if order and (order > MAX_ORDER or 4 * order > min(len(part.y) for part in recordings.parts)):
            raise FuzzyctlError(f"order is at most {MAX_ORDER}, and needs four times as many rows; record for longer.")
        dt = positive("dt", self.dt)
        max_rules = whole("max_rules", self.max_rules)

        def columns() -> dict[str, list[Array]]:
            return {} if others is None else other_columns(others() if callable(others) else others, recordings)

        with one_thread(), np.errstate(all="ignore"):
            recordings, notes = screened(recordings, dt) if self.robust else Screened(filled_in(recordings), [])
            data = Identification(recordings, dt, max_rules, order, lag, self.refine, progress)
            selection = Selection(data)
            winner = selection.winner(columns).saying(notes=notes)
            linear = winner if winner.plant.needs_feedback else selection.linear
            self._error_filters = error_filters(recordings, winner.runs)
        self._input_labels, self._output_labels = (labels_of(each_recording(signals)[0]) for signals in (u, y))
        self.plant_ = _finished(winner)
        self.linear_ = _finished(linear)
        self.quality_ = winner.quality
        self.system_ = self.plant_.system
        self.validation_ = data.errors
        self.missing_ = [part.missing for part in recordings.parts]
        self.order_ = self.plant_.order
        self.lag_ = self.plant_.lag
        if data.is_open and not self.quality_.passed:
            warn(f"Do not use this model. {' '.join(self.quality_.faults)}", ModelWarning)
        return self

    def simulate(self, u: ArrayLike, y_first: ArrayLike) -> Array:
        """A free run as long as `u`, which starts with the given outputs and sees no later ones.

        The columns of a DataFrame are matched by name to those that were fitted.

        Parameters
        ----------
        u : the inputs, (samples,) or (samples, channels)
        y_first : the first outputs, likewise; at least one

        Returns
        -------
        the outputs, with as many rows as `u`
        """
        check_is_fitted(self)
        return self.plant_.simulate(
            as_fitted("u", u, self._input_labels), as_fitted("y_first", y_first, self._output_labels)
        )

    def predict(self, u: ArrayLike, y: ArrayLike, steps: int = 1, *, first: int | None = None) -> Array:
        """The k-step-ahead prediction of each output, from the outputs until then and the inputs until now.

        It is the free run, corrected by what its errors so far tell of its next ones; for an unstable plant, an
        observer's prediction.

        Parameters
        ----------
        u, y : inputs and measured outputs, each (samples,) or (samples, channels)
        steps : how many samples ahead
        first : so many outputs set the state, and are returned as they are. By default, 50 more than the dead time,
            or a quarter of a short record.

        Returns
        -------
        the predictions, shaped like `y`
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
            observers = self.plant_.observers(np.column_stack([finite_array("u", inputs)]))
            each = zip(observers, np.column_stack([measured]).T, self._error_filters, strict=True)
            ahead = [own.ahead(output, taps, whole("steps", steps), first) for own, output, taps in each]
            return np.column_stack(ahead).reshape(run.shape)
        errors = (measured - run).reshape(len(run), -1)
        return run + foreseen(errors, self._error_filters, whole("steps", steps)).reshape(run.shape)

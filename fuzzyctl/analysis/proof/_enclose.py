"""Every run of one box at once, and the induction which shows that they stay settled for ever."""

from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._jit import Array, compiled, inlined, inner
from fuzzyctl._views import by_reference
from fuzzyctl.analysis.proof._forms import (
    KINKS_KEPT,
    MAX_SYMBOLS,
    N_CAUSES,
    N_FIXED,
    N_KINKS,
    N_PARAMETERS,
    N_POLYNOMIAL,
    N_POOLED,
    N_SYMBOLS,
    N_TERMS,
    OUTWARD,
    ROUNDING,
    Forms,
    add,
    between,
    choose,
    copy,
    drop_errors,
    lengthen,
    looseness,
    multiply,
    name_slack,
    narrow,
    padded,
    set_number,
    set_radius,
    size,
    spread,
    term,
)
from fuzzyctl.analysis.proof._functions import N_FUNCTIONS, apply_function, floor, look_up
from fuzzyctl.analysis.proof._kinks import (
    RECENT_KINKS,
    extreme,
    forget_kink,
    kink_looseness,
    kink_place,
    latest_kinks,
    less,
)
from fuzzyctl.analysis.proof._polynomials import polynomials
from fuzzyctl.analysis.proof._tape import (
    ADD,
    BETWEEN,
    CENTRE,
    CHOOSE,
    ENTRY,
    ERRORS,
    FLOOR,
    LEAST,
    LESS,
    MOST,
    MULTIPLY,
    Stage,
    Tape,
)
from fuzzyctl.analysis.proof._zonotopes import Frame, Zonotope, fill, lies_within, pool_errors, surround

HOLDS, LOST, TOO_SLOW, RESTLESS, OUT_OF_WORK = range(5)  # how a box ends
LOW, HIGH = range(2)  # the columns of a box, and of an envelope
MAX_TERMS = 8_000_000  # in the forms of one run: 64 MB
_HOPELESS = 0.25  # of the error's scale: a looseness from which an enclosure seldom recovers
_OVERFLOW = 1e60
_NAMING_PERIOD = 4  # samples. A slack grows like a plain interval until it gets a symbol.
_NEW_ERRORS = 60  # and two for each state, from which they are pooled
_FIRST_TRY = 4  # samples
_BETWEEN_TRIES = 0.4  # of the samples so far,
_REST_PER_TRY = 4  # or of so many times those that the last try took
_TELLING = 0.02  # of the error's scale. Beyond this, errors come more from each other than from the box
_OVERHEAD = 60  # An operation takes about as long as so many more terms.
_PLAIN_NEWTON_STEPS = 3
_NEWTON_STEPS = 12
_NEVER = -1


def errors_kept(n_states: int) -> int:
    """The most that stay apart when the others are pooled, if there is room."""
    return 300 + 10 * n_states


class Targets(NamedTuple):
    """A box is given up if it may be outside the band at `settled` or later, or pass the target by over `past` steps.

    It must be shown to stay by the sample `horizon`, and within so much `work`. The induction is not content with a
    set that passes the target by over `resting_past`, which only keeps the bound on overshoot tight. So many errors
    are `kept` apart when the others are pooled. It is also given up beyond a `kink_looseness`. Unless it
    `has_induction`, it only runs to the horizon.
    """

    settled: int
    past: float
    horizon: int
    work: float
    resting_past: float
    kept: int
    kink_looseness: float = np.inf
    has_induction: bool = True


class Workspace(NamedTuple):
    """What an enclosure works in.

    Attributes
    ----------
    run, trial : the forms of the box's runs, and of those from the set of the induction
    middles, frame : that set
    span : the least and the most of `past` in its runs
    blame : like a row of `Forms.causes`, for the errors that mattered
    work : as an array of one, how many terms were computed
    loosest : likewise, the most that the `kink_looseness` of the run was
    """

    run: Forms
    trial: Forms
    middles: Array
    frame: Frame
    span: Array
    zonotope: Zonotope
    pooled: Frame
    blame: Array
    work: Array
    loosest: Array

    @classmethod
    def of(cls, tapes: list[Tape]) -> Self:
        """One that serves each of some tapes."""
        n_states = max(max(tape.later.states.size, tape.rest.states.size) for tape in tapes)
        n_forms = max(tape.numbers.size for tape in tapes) + n_states
        n_parameters = max(tape.n_parameters for tape in tapes)
        wanted = min(2 * errors_kept(n_states) + n_forms, MAX_TERMS // (n_forms + 2 * KINKS_KEPT))
        n_symbols = padded(min(MAX_SYMBOLS, max(wanted, len(polynomials(n_parameters)) + 2 * n_states + 200)))
        run, trial = (Forms.zeros(n_forms, n_symbols, n_parameters) for _ in range(2))
        middles = np.zeros((n_states, 1 + n_symbols))
        frame, pooled = (Frame.zeros(n_states) for _ in range(2))
        zonotope = Zonotope.zeros(n_states, n_symbols)
        blame = np.zeros(N_CAUSES * n_parameters)
        return cls(run, trial, middles, frame, np.zeros(2), zonotope, pooled, blame, *np.zeros((2, 1)))


@inner
def _operate(f: Forms, tape: Tape, stage: Stage, first: int, end: int) -> None:
    operations = stage.operations
    weights = stage.weights
    for i in range(first, end):
        code = operations[i, 0]
        out = operations[i, 1]
        a = operations[i, 2]
        b = operations[i, 3]
        c = operations[i, 4]
        if code == ADD:
            add(f, out, weights[i, 0], a, weights[i, 1], b)
        elif code == MULTIPLY:
            multiply(f, out, a, b)
        elif code in (MOST, LEAST):
            extreme(f, out, a, 1.0 if code == MOST else -1.0, b)
        elif code < N_FUNCTIONS:
            apply_function(f, out, code, weights[i, 0], a)
        elif code == LESS:
            less(f, out, a, b)
        elif code == CHOOSE:
            choose(f, out, a, b, c)
        elif code == BETWEEN:
            between(f, out, a, b, c)
        elif code == FLOOR:
            floor(f, out, a)
        elif code == ENTRY:
            look_up(f, out, a, tape.tables, b, c)
        elif code == ERRORS:
            set_number(f, out, f.radii[b] - spread(f, b, max(f.lengths[a], f.counts[N_FIXED])), 0.0)
        elif code == CENTRE:
            set_number(f, out, f.centres[a], 0.0)
        else:
            copy(f, out, f, a)
            f.centres[out] -= looseness(f, a) + ROUNDING * size(f, a)
            drop_errors(f, out, 0.0)


@inner
def _run(f: Forms, tape: Tape, stage: Stage) -> int:
    """Compute a stage's checks, and then move its states on. Returns the work."""
    waiting = tape.numbers.size
    f.counts[N_TERMS] = 0
    _operate(f, tape, stage, 0, stage.n_needed)
    in_states = f.counts[N_SYMBOLS]
    n_kinks = f.counts[N_KINKS]
    _operate(f, tape, stage, stage.n_needed, len(stage.operations))
    f.counts[N_SYMBOLS] = in_states  # The errors of the checks do not last, so their symbols are free again.
    for kink in range(n_kinks, f.counts[N_KINKS]):
        forget_kink(f, kink)
    f.counts[N_KINKS] = n_kinks
    for i, place in enumerate(stage.following):
        copy(f, waiting + i, f, place)
    for i, place in enumerate(stage.states):
        copy(f, place, f, waiting + i)
    return (len(stage.operations) + stage.states.size) * (in_states + _OVERHEAD) + f.counts[N_TERMS]


@inner
def advance(room: Workspace, f: Forms, tape: Tape, stage: Stage, k: int, n_kept: int) -> None:
    """Sample k of the loop."""
    is_crowded = f.counts[N_SYMBOLS] - f.counts[N_POOLED] > _NEW_ERRORS + 2 * stage.states.size
    if is_crowded:
        room.work[0] += pool_errors(f, stage.states, n_kept, room.zonotope, room.pooled)
    if is_crowded or k % _NAMING_PERIOD == 0:
        for place in stage.states:
            name_slack(f, place, place, place, False)
    room.work[0] += _run(f, tape, stage)


@inner
def _find_rest(room: Workspace, tape: Tape, guess: Array) -> bool:
    """Interval Newton: once a step takes a set into itself, each case has a rest there, within the step's result."""
    f = room.run
    unknowns = tape.rest.states
    n_polynomial = f.counts[N_POLYNOMIAL]
    for i, place in enumerate(unknowns):
        set_number(f, place, guess[i], 0.0)
    for step in range(_NEWTON_STEPS):
        for i, place in enumerate(unknowns):
            room.middles[i, 0] = f.centres[place]
            for j in range(n_polynomial):
                room.middles[i, 1 + j] = term(f, place, j)
            room.frame.box[i] = f.slacks[place]
            name_slack(f, place, place, place, False)
        room.work[0] += _run(f, tape, tape.rest)
        is_inside = step >= _PLAIN_NEWTON_STEPS
        for i, place in enumerate(unknowns):
            distance = abs(f.centres[place] - room.middles[i, 0]) + looseness(f, place)
            for j in range(n_polynomial):
                distance += abs(term(f, place, j) - room.middles[i, 1 + j])
            is_inside &= distance * OUTWARD <= room.frame.box[i]
        widening = 1.0 if is_inside else 2.0 if step >= _PLAIN_NEWTON_STEPS - 1 else 0.0
        for place in unknowns:
            drop_errors(f, place, widening * looseness(f, place))
        f.counts[N_SYMBOLS] = n_polynomial
        f.counts[N_KINKS] = 0
        if is_inside:
            for place in unknowns:
                name_slack(f, place, place, place, False)
            return True
    return False


@inner
def _set_inputs(f: Forms, box: Array) -> None:
    """An input with a range is a parameter."""
    n = 0
    for place in range(len(box)):
        low = box[place, LOW]
        high = box[place, HIGH]
        set_number(f, place, low if low == high else 0.5 * low + 0.5 * high, 0.0)
        if low < high:
            lengthen(f, place, n + 1)
            f.terms[place, n] = max(high - f.centres[place], f.centres[place] - low) * OUTWARD
            set_radius(f, place, f.terms[place, n])
            narrow(f, place, low, high)
            n += 1
    f.counts[N_PARAMETERS] = n
    f.counts[N_KINKS] = 0
    f.counts[N_POLYNOMIAL] = f.counts[N_FIXED] = f.counts[N_SYMBOLS] = f.products.counts[n]


@inner
def _clear_blame(room: Workspace) -> None:
    for cause in range(room.blame.size):
        room.blame[cause] = 0.0


@inner
def begin(room: Workspace, tape: Tape, box: Array, guess: Array) -> bool:
    """Compute all that is the same at each sample. Returns whether the plant's rest was found, from a `guess`."""
    f = room.run
    for place in range(tape.numbers.size):
        set_number(f, place, tape.numbers[place], 0.0)
    _set_inputs(f, box)
    room.work[0] = 0.0
    room.loosest[0] = 0.0
    _clear_blame(room)
    if tape.rest.states.size and not _find_rest(room, tape, guess):
        return False
    room.work[0] += _run(f, tape, tape.constants)
    f.counts[N_FIXED] = f.counts[N_POOLED] = f.counts[N_SYMBOLS]
    for i in range(tape.later.states.size):
        for j in range(1 + f.counts[N_FIXED]):
            room.middles[i, j] = 0.0
    return 2 * f.counts[N_FIXED] < f.terms.shape[1]


@inner
def _blame(room: Workspace, place: int, weight: float) -> None:
    f = room.run
    for symbol in range(f.counts[N_POLYNOMIAL], f.lengths[place]):
        share = weight * abs(f.terms[place, symbol])
        if share < np.inf:
            for cause in range(room.blame.size):
                room.blame[cause] += share * f.causes[symbol, cause]


@inlined
def _is_in_band(f: Forms, stage: Stage) -> bool:
    found = True
    for place in stage.outside:
        found &= f.highs[place] < 0
    return found


@inlined
def _bound_passed(f: Forms, stage: Stage) -> int:
    """The place of a check that fails, if any does."""
    for place in stage.beyond:
        if not f.highs[place] <= 0:
            return place
    return _NEVER


@inner
def _has_left_domain(f: Forms, stage: Stage) -> bool:
    """Whether a state may be undefined, or near overflow."""
    is_usable = True
    for place in stage.states:
        is_usable &= size(f, place) < _OVERFLOW
    return not is_usable


@inner
def _is_lost(f: Forms, stage: Stage) -> bool:
    """Whether the forms are of no more use."""
    return _has_left_domain(f, stage) or not looseness(f, stage.past) <= _HOPELESS * f.highs[stage.scale]


@inner
def _stays(room: Workspace, tape: Tape, goals: Targets, n_samples: int, has_kinks: bool) -> tuple[int, int]:
    """The induction: after how many samples all runs from a set are in the band for ever, if they are shown to be; and
    how many it took to find out. Unless the box's own runs still have kinks, a set that meets one is too large.

    The set must come back into itself after some period, so that every run passes through it again and again, and
    they must be in the band for a whole period on end. The room's `span` is over that.
    """
    f = room.trial
    stage = tape.later
    for place in range(tape.n_constants):
        copy(f, place, room.run, place)
    for count in range(N_SYMBOLS):
        f.counts[count] = room.run.counts[count]
    fill(f, stage.states, room.middles, room.frame)
    span = room.span
    period = _NEVER
    first = 0
    for k in range(n_samples):
        advance(room, f, tape, stage, k, goals.kept)
        if _is_lost(f, stage) or kink_looseness(f) > goals.kink_looseness or room.work[0] >= goals.work:
            return _NEVER, k + 1
        if f.counts[N_KINKS] and not has_kinks:
            return _NEVER, k + 1
        is_allowed = _bound_passed(f, stage) == _NEVER and f.highs[stage.past] <= min(goals.past, goals.resting_past)
        if not (is_allowed and _is_in_band(f, stage)):
            first = k + 1
        span[LOW] = f.lows[stage.past] if k == first else min(span[LOW], f.lows[stage.past])
        span[HIGH] = f.highs[stage.past] if k == first else max(span[HIGH], f.highs[stage.past])
        if period == _NEVER and k % _NAMING_PERIOD == 1:
            room.work[0] += 30 * stage.states.size * f.counts[N_SYMBOLS]
            if lies_within(f, stage.states, room.middles, room.frame, room.zonotope, room.pooled.scales):
                period = k + 1
        if period != _NEVER and k + 1 - first >= period:
            return first, k + 1
    return _NEVER, n_samples


@inner
def _widen(envelope: Array, k: int, low: float, high: float) -> None:
    envelope[k, LOW] = min(envelope[k, LOW], low)
    envelope[k, HIGH] = max(envelope[k, HIGH], high)


@compiled
def enclose(
    whole_room: Workspace, whole_tape: Tape, box: Array, guess: Array, goals: Targets, envelope: Array
) -> tuple[int, int, int]:
    """How the box ends; the sample from which its runs were in the band; and the last that was needed.

    `envelope` gets the least and the most of `past` at each sample. If it HOLDS, its last row is for all later ones.
    """
    room = by_reference(whole_room)
    tape = by_reference(whole_tape)
    f = room.run
    last = len(envelope) - 1
    for k in range(last + 1):
        envelope[k, LOW] = np.inf
        envelope[k, HIGH] = -np.inf
    if not begin(room, tape, box, guess):
        return LOST, 0, 0
    settled = next_try = 0
    last_needed = _NEVER
    for k in range(goals.horizon):
        stage = tape.later if k else tape.first
        n_kinks = f.counts[N_KINKS]
        advance(room, f, tape, stage, k, goals.kept)
        _blame(room, stage.past, 1 / (1 + looseness(f, stage.past) / (_TELLING * f.highs[stage.scale])))
        if room.work[0] >= goals.work:
            return OUT_OF_WORK, settled, k
        room.loosest[0] = max(room.loosest[0], kink_looseness(f))
        if room.loosest[0] > goals.kink_looseness:
            _clear_blame(room)
            for kink in latest_kinks(f, RECENT_KINKS):
                _blame(room, kink_place(f, kink), 1.0)
            return LOST, settled, k
        passed = _bound_passed(f, stage)
        if passed != _NEVER or _has_left_domain(f, stage):
            _clear_blame(room)
        if passed != _NEVER:
            _blame(room, passed, 1.0)
        if passed != _NEVER or _is_lost(f, stage) or not f.highs[stage.past] <= goals.past:
            return LOST, settled, k
        _widen(envelope, min(k, last), f.lows[stage.past], f.highs[stage.past])
        if not _is_in_band(f, stage):
            settled = next_try = k + 1
            if settled > goals.settled:
                return TOO_SLOW, settled, k
        elif goals.has_induction and k >= next_try and last_needed == _NEVER:
            surround(f, stage.states, room.middles, room.zonotope, room.frame)
            spent = k
            if next_try > settled:
                n_samples = 2 * (k + _FIRST_TRY + stage.states.size)
                wait, spent = _stays(room, tape, goals, n_samples, f.counts[N_KINKS] > n_kinks)
                last_needed = _NEVER if wait == _NEVER else k + wait
            next_try = k + max(_FIRST_TRY, int(_BETWEEN_TRIES * min(k, _REST_PER_TRY * spent)))
        if k == last_needed:
            for later in range(min(k + 1, last), last + 1):
                _widen(envelope, later, room.span[LOW], room.span[HIGH])
            return HOLDS, settled, k
    return RESTLESS, settled, goals.horizon

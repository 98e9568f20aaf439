"""Every run of one box at once, and the induction which shows that they stay settled for ever."""

from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, Indices, compiled, inlined, inner
from fuzzyctl.analysis.proof._forms import (
    GAIN,
    LOAD,
    N_PARAMETERS,
    OUTWARD,
    STEP,
    Forms,
    add,
    choose,
    combine,
    copy,
    extreme,
    invert,
    less,
    multiply,
    name_slack,
    set_number,
    set_radius,
    size,
    term,
)
from fuzzyctl.analysis.proof._tape import ADD, INVERT, LEAST, LESS, MOST, MULTIPLY, SUBTRACT, Tape

HOLDS, LOST, TOO_SLOW, RESTLESS, OUT_OF_WORK = range(5)  # how a box ends
_OVERFLOW = 1e60
_NAMING_PERIOD = 4  # samples. A slack grows like a plain interval until it gets a symbol.
_FIRST_TRY = 4  # samples
_BETWEEN_TRIES = 0.4  # of the samples so far
_WIDENING = 2.0
_HOPELESS = 0.25  # of the step: an error from which an enclosure seldom recovers
_OVERHEAD = 40  # An operation takes about as long as so many more terms.


class Targets(NamedTuple):
    """A box is given up if it may be outside the band at `settled` or later, or pass the target by over `past` steps.

    It must be shown to stay by the sample `horizon`, and within so much `work`. The induction is not content with a
    set that passes the target by over `resting_past`, which only keeps the bound on overshoot tight.
    """

    settled: int
    past: float
    horizon: int
    work: float
    resting_past: float


class Workspace(NamedTuple):
    """What an enclosure works in. It is `work`, as an array of one, that counts the terms which were computed."""

    run: Forms
    trial: Forms
    marks: Array  #: each state's centre and its terms in the parameters, at the last try
    widths: Array
    work: Array


@inner
def _operate(f: Forms, operations: Indices, spare: int) -> None:
    for i in range(len(operations)):
        code, out, a, b, c = operations[i]
        if code in (ADD, SUBTRACT):
            add(f, out, a, 1.0 if code == ADD else -1.0, b)
        elif code == MULTIPLY:
            multiply(f, out, a, b)
        elif code == INVERT:
            invert(f, out, a)
        elif code in (MOST, LEAST):
            extreme(f, out, a, 1.0 if code == MOST else -1.0, b, spare)
        elif code == LESS:
            less(f, out, a, b, spare)
        else:
            choose(f, out, a, b, c, spare)


@inner
def advance(f: Forms, tape: Tape, k: int) -> int:
    """Compute the checks of sample k, and then move the states on. Returns the work."""
    n_states = tape.following.size
    spare = tape.numbers.size
    _operate(f, tape.operations[: tape.n_needed], spare)
    in_states = f.n_symbols[0]
    blame = (f.blame[STEP], f.blame[GAIN], f.blame[LOAD])
    _operate(f, tape.operations[tape.n_needed :], spare)
    f.n_symbols[0] = in_states  # The errors of the checks do not last, so their symbols are free again.
    f.blame[STEP], f.blame[GAIN], f.blame[LOAD] = blame
    for i in range(n_states):
        copy(f, spare + 1 + i, f, tape.following[i])
    for i in range(n_states):
        copy(f, N_PARAMETERS + i, f, spare + 1 + i)
        if k % _NAMING_PERIOD == 0:
            name_slack(f, N_PARAMETERS + i)
    return (len(tape.operations) + n_states) * (in_states + _OVERHEAD)


@inlined
def _is_in_band(f: Forms, tape: Tape) -> bool:
    found = True
    for place in tape.outside:
        found &= f.highs[place] < 0
    return found


@inlined
def _is_allowed(f: Forms, tape: Tape, goals: Targets) -> bool:
    """Whether the sample kept to the requirements, and left states that are far from overflow."""
    found = f.highs[tape.past] <= goals.past
    for place in tape.beyond:
        found &= f.highs[place] <= 0
    for i in range(tape.following.size):
        found &= size(f, N_PARAMETERS + i) < _OVERFLOW
    return found


@inlined
def _error(f: Forms, a: int) -> float:
    """The part of a form's radius that is not in the parameters."""
    found = f.radii[a]
    for j in range(N_PARAMETERS):
        found -= abs(term(f, a, j))
    return found


@inlined
def _distance(f: Forms, state: int, mark: Array, own: int) -> float:
    """How far a state can be from the line `mark` in the parameters, leaving out its term in the symbol `own`."""
    place = N_PARAMETERS + state
    found = abs(f.centres[place] - mark[0]) + f.slacks[place]
    for j in range(max(f.lengths[place], N_PARAMETERS)):
        if j != own:
            found += abs(term(f, place, j) - (mark[1 + j] if j < N_PARAMETERS else 0.0))
    return found


@inner
def _mark(room: Workspace, n_states: int) -> None:
    """Make each state a line in the parameters, give or take a width. That holds the state, and its likely drift."""
    for i in range(n_states):
        mark = room.marks[i]
        place = N_PARAMETERS + i
        drifted = _distance(room.run, i, mark, -1)
        mark[0] = room.run.centres[place]
        for j in range(N_PARAMETERS):
            mark[1 + j] = term(room.run, place, j)
        room.widths[i] = _WIDENING * max(drifted, _distance(room.run, i, mark, -1))


@inner
def _has_returned(room: Workspace, n_states: int) -> bool:
    """Whether every state of the trial lies within its width of its line."""
    for i in range(n_states):
        own = abs(term(room.trial, N_PARAMETERS + i, N_PARAMETERS + i))
        others = _distance(room.trial, i, room.marks[i], N_PARAMETERS + i)
        if not (own if others == 0 else (own + others) * OUTWARD) <= room.widths[i]:
            return False
    return True


@inner
def _stays(room: Workspace, tape: Tape, goals: Targets, n_samples: int, span: Array) -> bool:
    """The induction: whether the set of `_mark` comes back into itself within some samples, in the band all the way.

    If so, every run in it does that again and again. `span` gets the least and the most of `past` on the way.
    """
    f = room.trial
    n_states = tape.following.size
    for place in range(tape.numbers.size):
        if place < N_PARAMETERS:
            copy(f, place, room.run, place)
        else:
            set_number(f, place, tape.numbers[place], 0.0)
    for i in range(n_states):
        place = N_PARAMETERS + i
        mark = room.marks[i]
        width = room.widths[i]
        f.centres[place] = mark[0]
        f.lengths[place] = place + 1
        total = width
        for j in range(place):
            f.terms[place, j] = mark[1 + j] if j < N_PARAMETERS else 0.0
            total += abs(f.terms[place, j])
        f.terms[place, place] = width
        set_radius(f, place, total * OUTWARD)
    f.n_symbols[0] = N_PARAMETERS + n_states
    span[0] = np.inf
    span[1] = -np.inf
    for k in range(n_samples):
        room.work[0] += advance(f, tape, k)
        if not (_is_allowed(f, tape, goals) and _is_in_band(f, tape)):
            return False
        if f.highs[tape.past] > goals.resting_past or room.work[0] >= goals.work:
            return False
        span[0], span[1] = min(span[0], f.lows[tape.past]), max(span[1], f.highs[tape.past])
        if _has_returned(room, n_states):
            return True
    return False


@inner
def begin(f: Forms, tape: Tape, box: Array) -> None:
    """At the first sample. `box` has the (low, high) of each parameter, and then the slopes of a `Box`."""
    for place in range(tape.numbers.size):
        set_number(f, place, tape.numbers[place], 0.0)
    for j in range(N_PARAMETERS):
        low = box[j, 0]
        high = box[j, 1]
        centre = (low + high) / 2
        for other in range(j):
            f.terms[j, other] = 0.0
        f.centres[j] = centre
        f.lengths[j] = j + 1
        f.blame[j] = 0.0
        f.lean[j] = 0.0
        f.terms[j, j] = max(high - centre, centre - low) * OUTWARD
        set_radius(f, j, f.terms[j, j])
    f.n_symbols[0] = N_PARAMETERS
    slopes = box[N_PARAMETERS]
    spare = tape.numbers.size
    if slopes[0] or slopes[1]:
        combine(f, spare, slopes[0], GAIN, slopes[1], LOAD, 0.0, 0.0)
        combine(f, STEP, 1.0, STEP, 1.0, spare, 0.0, 0.0)


@compiled
def enclose(room: Workspace, tape: Tape, box: Array, goals: Targets, envelope: Array) -> tuple[int, int, int]:
    """How the box ends; the sample from which its runs were in the band; and the last that was needed.

    If it HOLDS, `envelope` has the least and the most of `past` at each sample. Its last row is for all later ones.
    """
    f = room.run
    n_states = tape.following.size
    last = len(envelope) - 1
    begin(f, tape, box)
    room.marks[:] = 0.0
    room.work[0] = 0.0
    span = np.empty(2)
    envelope[:, 0] = np.inf
    envelope[:, 1] = -np.inf
    settled = next_try = 0
    for k in range(goals.horizon):
        room.work[0] += advance(f, tape, k)
        if room.work[0] >= goals.work:
            return OUT_OF_WORK, settled, k
        if not _is_allowed(f, tape, goals) or _error(f, tape.past) > _HOPELESS:
            return LOST, settled, k
        row = envelope[min(k, last)]
        row[0], row[1] = min(row[0], f.lows[tape.past]), max(row[1], f.highs[tape.past])
        if not _is_in_band(f, tape):
            settled = next_try = k + 1
            if settled > goals.settled:
                return TOO_SLOW, settled, k
        elif k >= next_try:
            _mark(room, n_states)
            if next_try > settled and _stays(room, tape, goals, 2 * (k + _FIRST_TRY + n_states), span):
                for later in range(min(k + 1, last), last + 1):
                    envelope[later, 0] = min(envelope[later, 0], span[0])
                    envelope[later, 1] = max(envelope[later, 1], span[1])
                return HOLDS, settled, k
            next_try = k + max(_FIRST_TRY, int(_BETWEEN_TRIES * k))
    return RESTLESS, settled, goals.horizon

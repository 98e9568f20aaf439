"""How large a law's states and commands get when it is driven hard, which fixed point needs to know to scale them."""

from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, contiguous
from fuzzyctl.codegen.step import Step
from fuzzyctl.formula import Routine, again, call_rows, most, symbols

_OCTAVES = 30  # of errors, from the whole span down to its resolution
_SAMPLES = 2**14  # for which each is held
_STATES, _PEAKS = 0, 1  # among the arrays of the routine


class Peaks(NamedTuple):
    """The largest size of each state, and of each command within its limits; inf if it overflowed."""

    states: Array
    commands: Array


def peaks_of(step: Step, spans: Array) -> Peaks:
    """Under errors of every size and either sign. `spans` has a row for each output.

    Small errors matter, since an integral does not grow while a large one holds the command at its limit.
    """
    numbers = step.numbers
    law = step.written._replace(commands=step.sent)
    law = law.rewritten(lambda value, operands: numbers[value] if value in numbers else again(value, operands))
    watched = [*law.following, *law.commands]
    peaks = symbols(len(watched))
    results = {(_STATES, i): following for i, following in enumerate(law.following)}
    results |= {(_PEAKS, i): most(peak, abs(watched[i])) for i, peak in enumerate(peaks)}
    routine = Routine.of([law.states, peaks, law.signals], results)

    start = np.array([[step.starts.get(state.name, 0.0) for state in law.states]])
    found = np.zeros((1, len(peaks)))
    is_finite = np.ones(len(law.states), dtype=bool)
    tracked, samples = list(step.law.named_channels.tracked), np.empty((_SAMPLES, 0))
    for target, other_end in (spans.T, spans.T[::-1]):
        states = start.copy()  # Without anti-windup, the second direction would only undo the first.
        for octave in range(_OCTAVES):
            signals = np.concatenate([target[tracked], target + (other_end - target) / 2**octave])
            call_rows(routine.address, states, found, contiguous(signals[None]), samples)
        is_finite &= np.isfinite(states[0])
    of_states, of_commands = np.split(found[0], [len(law.states)])
    return Peaks(np.where(is_finite, of_states, np.inf), of_commands)

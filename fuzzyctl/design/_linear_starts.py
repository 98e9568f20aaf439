"""First MIMO laws, from the plant's linearisation alone: LQR designs, and PID loops with and without decoupling."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design.initial_rules import fitted, terms
from fuzzyctl.design.pairing import chains
from fuzzyctl.design.partition import RuleTree
from fuzzyctl.design.rule_base import Gains
from fuzzyctl.design.samples import Samples
from fuzzyctl.loop.state_space import blocks, lqr_gains
from fuzzyctl.task import Scales
from fuzzyctl.task.coupling import Coupling

_MOST_STATES = 250  # Beyond these, Riccati equations take longer than the search.
_LONGEST_LINE = 40  # samples of shared dead time that LQR allows for
_AUTHORITY = np.geomspace(0.03, 100, 8)  # the share of a large command that LQR may spend on the largest step
_INTEGRAL_TIMES = (0.03, 0.15)  # of a run
_OTHER_WEIGHTS = (0.1, 1.0)  # on an untracked output at its bound, beside a tracked one at the largest step
_DITHERED_SAMPLES = 400
_WASHOUT_POLES = (0.8, 0.95)
_UNMOVED = 1e-4
_FAINT = 1e-10  # the weight on every state, so that each mode has one


def _with_delay_and_sums(coupling: Coupling, has_integral: bool) -> tuple[Array, Array, Array, Array]:
    """A, B and C with states for the dead time and the sums of the errors; and the rows that give those sums."""
    a, b, c, _ = blocks(coupling.linear.system, coupling.linear.n_inputs)
    n_states, n_inputs = b.shape
    n_delayed = n_inputs * min(coupling.linear.delay, _LONGEST_LINE)
    n_sums = len(coupling.channels.tracked) if has_integral else 0
    first_sum = n_states + n_delayed
    size = first_sum + n_sums
    both = np.zeros((size, size + n_inputs))  # A and B
    sums = np.eye(size)[first_sum:]
    line = [*range(size, size + n_inputs), *range(n_states, first_sum)]  # the inputs, and then their earlier values
    both[range(n_states, first_sum), line[:-n_inputs]] = 1.0
    both[:n_states, :n_states] = a
    both[:n_states, line[-n_inputs:]] = b
    both[first_sum:, :size] = sums
    both[first_sum:, :n_states] = -c[list(coupling.channels.tracked[:n_sums])]
    return both[:, :size], both[:, size:], np.hstack([c, np.zeros((len(c), size - n_states))]), sums


def _on_signals(a: Array, b: Array, c: Array, k: Array, scales: Scales, coupling: Coupling) -> Gains:
    """A state feedback as a law on what is measured: its best estimate from those signals, under a dither.

    That is exact where the states follow from the last two outputs, as speeds do.
    """
    dither = np.random.default_rng(0).standard_normal((_DITHERED_SAMPLES, b.shape[1])) * scales.commands
    states = np.zeros((_DITHERED_SAMPLES, len(a)))
    closed = a - b @ k
    for i, push in enumerate(dither[:-1] @ b.T):
        states[i + 1] = closed @ states[i] + push
    y = states @ c.T
    wanted = -states @ k.T
    samples = Samples.of(coupling.channels, np.zeros((len(y), len(coupling.channels.tracked))), y, wanted + dither)
    kinds = [
        kind for kind in terms(has_integral=scales.needs_integral, tied=True) if kind in (*scales.signals, "du", "kr")
    ]
    rules, _ = fitted(replace(samples, u=wanted), RuleTree(), {}, kinds, tied=True)
    return rules.gains.at(0)


def _lqr_laws(scales: Scales, coupling: Coupling) -> Iterator[Gains]:
    a, b, c, sums = _with_delay_and_sums(coupling, scales.needs_integral)
    if len(a) > _MOST_STATES:
        return
    is_tracked = np.isin(range(len(c)), coupling.channels.tracked)
    step = scales.steps[1]
    other_weights = _OTHER_WEIGHTS if np.isfinite(coupling.bounds[~is_tracked]).any() else [0.0]
    times = np.array(_INTEGRAL_TIMES if scales.needs_integral else [1.0]) * len(coupling.responses)
    commands = np.array(scales.commands)
    choices = [
        (np.where(is_tracked, 1 / step, other_weight / coupling.bounds), authority * commands)
        for authority, other_weight in product(_AUTHORITY, other_weights)
    ]
    if weights := dict(scales.weights):
        on_outputs, on_inputs = (np.sqrt([weights.get(name, 0.0) for name in own]) for own in coupling.channels[:2])
        choices.append((on_outputs, 1 / np.maximum(on_inputs, 1 / (_AUTHORITY[-1] * commands))))
    for (per_output, large_commands), time in product(choices, times):
        seen = np.vstack([c * per_output[:, None], sums / (step * time)])
        q = seen.T @ seen
        r = np.diag(large_commands**-2.0)
        try:
            k = lqr_gains(a, b, (q + q.T) / 2 + _FAINT * q.max() * np.eye(len(a)), r)
        except (ValueError, np.linalg.LinAlgError):  # These weights have no solution, but others may.
            continue
        yield _on_signals(a, b, c, k, scales, coupling)


def _with_pid_terms(kp: Array, tracked: list[int], samples: int, lags: float) -> Gains:
    """For a loop that answers in so many samples, with an integral time of `lags` times as many."""
    own = kp[:, tracked]
    return Gains.of_pid(kp, 0.2 * samples * kp, np.zeros((len(kp), 1)), np.zeros_like(own), own / (lags * samples))


def _decoupled_laws(scales: Scales, coupling: Coupling) -> Iterator[Gains]:
    """PI loops behind the inverse of the plant's gain, which are stable on a stable plant if they are slow enough."""
    tracked = list(coupling.channels.tracked)
    inverse = np.linalg.pinv(coupling.gain)
    for (time, _), lags in product(scales.horizons[::2], (2.0, 10.0)):
        samples = round(time / scales.dt)
        kp = np.zeros(coupling.responses[0].T.shape)
        kp[:, tracked] = 0.3 * inverse / np.linalg.norm(coupling.responses[samples, tracked] @ inverse, 2)
        yield _with_pid_terms(kp, tracked, samples, lags)


def _paired_laws(scales: Scales, coupling: Coupling) -> Iterator[Gains]:
    """A PID loop on each pair, tuned as if it were alone."""
    tracked = list(coupling.channels.tracked)
    responses = np.maximum.accumulate(np.abs(coupling.responses))
    pairs = [(chain[0], j) for j, chain in enumerate(chains(coupling)) if chain]
    for (time, _), lags in product(scales.horizons, (2.0, 10.0)):
        samples = round(time / scales.dt)
        kp = np.zeros(responses[0].T.shape)
        for i, j in pairs:
            reached = responses[samples, i, j] or responses[-1, i, j]
            kp[j, i] = np.copysign(0.3 / reached, coupling.gain[tracked.index(i), j])
        yield _with_pid_terms(kp, tracked, samples, lags)


def _others_move(coupling: Coupling) -> bool:
    return bool((np.abs(coupling.resting[list(coupling.channels.untracked)]) > _UNMOVED).any())


def _washed_out(law: Gains, coupling: Coupling, pole: float) -> Gains:
    """With a washout filter on the outputs that have no reference, so that it does not matter where those rest."""
    is_tracked = np.isin(range(law.e.shape[1]), coupling.channels.tracked)
    kd = np.where(is_tracked, law.kd, law.kp / (1 - pole))
    return Gains.of_pid(law.kp * is_tracked, kd, np.full_like(law.u_prev, pole), law.dr, law.du)


@lru_cache(maxsize=4)
def linear_starts(scales: Scales) -> list[Gains]:
    """Laws from timid to bold. The search finds out which are stable, and which have the margin."""
    assert scales.coupling is not None
    with np.errstate(all="ignore"):
        laws = [law for kind in (_lqr_laws, _decoupled_laws, _paired_laws) for law in kind(scales, scales.coupling)]
        if scales.needs_integral and "de" in scales.signals and _others_move(scales.coupling):
            laws += [_washed_out(law, scales.coupling, pole) for law in laws for pole in _WASHOUT_POLES]
    return [law for law in laws if all(np.isfinite(part).all() for part in law)]

"""What every export must withstand: a long run, a shaft that keeps turning, a long time in manual, a failed sensor."""

from collections.abc import Iterator

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.codegen._player import Player
from fuzzyctl.codegen._replay import Trial
from fuzzyctl.codegen.verification import LastBit, Replay
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Law, limit_rows
from fuzzyctl.loop.tick import UNWRAPPED

_LONG_RUN = 2**15  # samples
_SHORT = 240  # samples of ordinary signals, before and after each ordeal
_FAILURE = 60  # samples
_SAMPLES_PER_TURN = 8
_MOST_REPEATS = 2**15  # of the short signals: 8 million samples, in which the slowest filter comes to rest
_SLOWING = 0.9  # A state comes to rest if it moves less than this share as far in twice the time.
_ROUNDING = 1e-9  # of the largest state


def _turning(law: Law, trial: Trial) -> Trial:
    """The tracked outputs keep turning, and their references with them."""
    tracked = list(law.named_channels.tracked)
    angles = np.arange(_LONG_RUN) % _SAMPLES_PER_TURN * (law.wrap / _SAMPLES_PER_TURN)
    y = np.tile(trial.y[0], (_LONG_RUN, 1))
    y[:, tracked] = angles.astype(np.float32)[:, None]
    return Trial.automatic(y[:, tracked], y, law.n_commands)


def _ordeals(law: Law, trial: Trial, manual: Array) -> Iterator[tuple[str, Trial]]:
    """Signals on which to compare an export with its original, each with a phrase for it."""
    short = trial.first(_SHORT)
    yield "in a long run", trial.first(_LONG_RUN)
    yield "after a long time in manual", Trial.joined(short, trial.first(_LONG_RUN).following(manual), short)
    yield "at a failed sensor", Trial.joined(short, trial.first(_FAILURE).failed(), short)
    if law.wrap:
        yield "after many turns", Trial.joined(_turning(law, trial), short)


def _check_manual(law: Law, trial: Trial, manual: Array) -> None:
    """Refuse a law with a state that grows in manual. The time doubles until each has been seen to slow down."""
    short = trial.first(_SHORT).following(manual)
    if law.wrap:  # Larger jumps would be read as turns.
        short = short._replace(y=np.clip(short.y, short.y[0] - law.wrap / 5, short.y[0] + law.wrap / 5))
    far = np.broadcast_to(trial.r.max(axis=0), short.r.shape)
    player = Player(law)
    names = np.array(list(player.states))
    is_growing = np.ones(len(names), dtype=bool)
    moved = np.zeros(len(names))
    player.play(far, short.y, short.manual)
    for repeats in 2 ** np.arange(_MOST_REPEATS.bit_length() - 1):
        before = np.array([*player.states.values()])
        player.play(far, short.y, short.manual, int(repeats))
        after = np.array([*player.states.values()])
        if not np.isfinite(after).all():
            raise FuzzyctlError("in manual, its states would not stay finite. Bound them with clip.")
        is_growing &= np.abs(after - before) > np.maximum(_SLOWING * moved, _ROUNDING * np.abs(after).max())
        moved = np.abs(after - before)
        if not is_growing.any():
            return
    raise FuzzyctlError(f"in manual, its state {names[is_growing][0]} would grow without bound. Bound it with clip.")


def _check_failure(law: Law, twin: Controller, trial: Trial, last_bit: LastBit) -> None:
    """Refuse an export that answers a failed sensor with anything but the safe command."""
    player = Player(twin)
    last = player.play(*trial.first(_SHORT))[-1]
    sent = player.play(*trial.first(_FAILURE).failed())
    safe = np.clip(np.where(np.isnan(law.safe_commands), last, law.safe_commands), *limit_rows(law.limits, len(last)).T)
    if not (np.abs(sent - safe) <= last_bit(safe)).all():
        raise FuzzyctlError(
            f"at a failed sensor it would send {sent[-1].tolist()}, and not the safe command {safe.tolist()}. "
            "Export it in double."
        )


def _counts_turns(law: Law, trial: Trial) -> bool:
    """Whether a state grows for as long as a shaft keeps turning."""
    if not law.wrap:
        return False
    player = Player(law)
    player.play(*_turning(law, trial))
    half_of_all = law.wrap * _LONG_RUN / _SAMPLES_PER_TURN / 2
    return any(abs(value) > half_of_all for name, value in player.states.items() if name.startswith(UNWRAPPED))


def endure(law: Law, twin: Controller, replay: Replay) -> list[str]:
    """Refuse an export that fails any of these, on the signals of a `replay`. Returns notes for its user.

    In double precision the `twin` is the law itself.
    """
    trial = replay.trial
    notes = ["It withstood a long run, a long time in manual and a failed sensor."]
    _check_manual(law, trial, replay.usual_command)
    _check_failure(law, twin, trial, replay.precision.u_bit)
    if _counts_turns(law, trial):
        finding = "its command depends on the number of turns, which grows on a shaft that keeps turning"
        if twin is not law:
            raise FuzzyctlError(f"{finding}. Write it in differences of r and y, or export it in double.")
        notes.append(f"Note that {finding}.")
    if twin is not law:
        for when, ordeal in _ordeals(law, trial, replay.usual_command):
            Replay.of(law, twin, ordeal, replay.precision).check(when)
    return notes

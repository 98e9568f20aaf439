"""Decide which suspect readings are false, mark them as missing, and fill them in from a first model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, one_thread
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.identify.dynamics._outliers import OutlierSearch, stretches, wild_inputs
from fuzzyctl.identify.dynamics._process_search import MOST_PATHS, fit_processes
from fuzzyctl.identify.dynamics.recordings import MIN_ROWS, Recording, Recordings, interpolated
from fuzzyctl.identify.dynamics.validation import free_runs

_AS_GOOD = 1.25  # times the RMS error on the readings that are not in doubt
_EXACT = 1e-3  # of the output's spread
_STILL_FAR = 0.7  # of the distance that made a reading suspect
_MOST_NAMED = 8  # stretches of one signal


class Screened(NamedTuple):
    """Recordings whose false readings are `missing`, and for each signal that had some, a sentence that names them."""

    recordings: Recordings
    notes: list[str]


def _without(recordings: Recordings, masks: Sequence[Array], runs: Sequence[Array] | None = None) -> Recordings:
    """With some outputs missing. They follow a model's run, and its error goes straight from one side to the other."""
    parts = []
    for i, (part, mask) in enumerate(zip(recordings.parts, masks, strict=True)):
        run = runs[i] if runs else 0.0
        ends = (pick(part.y, axis=0, where=~mask, initial=far) for pick, far in ((np.min, np.inf), (np.max, -np.inf)))
        filled = np.where(mask, np.clip(run + interpolated(part.y - run, mask), *ends), part.y)
        parts.append(part._replace(y=filled, missing=mask))
    return replace(recordings, parts=parts)


def _first_runs(recordings: Recordings) -> list[Array]:
    """The free runs of a process model; or zeros, where it adds more changes to an output than it explains."""
    nothing = [np.zeros_like(part.y) for part in recordings.parts]
    if recordings.n_paths > MOST_PATHS or not np.ptp(recordings.y, axis=0).all():
        return nothing
    try:
        runs = free_runs(fit_processes(recordings, 1.0).plant, recordings)
    except FuzzyctlError:  # Its dead times differ by more than a plant can hold.
        return nothing
    is_measured = ~(recordings.missing[1:] | recordings.missing[:-1])
    changes, left = (
        np.sum(np.diff(series, axis=0) ** 2, axis=0, where=is_measured)
        for series in (recordings.y, recordings.y - np.vstack(runs))
    )
    return [run * (left <= _AS_GOOD * changes) for run in runs]


def _misfit(recordings: Recordings, runs: Sequence[Array]) -> Array:
    """The RMS error of each output, on the readings that are not missing."""
    return np.sqrt(np.mean((np.vstack(runs) - recordings.y) ** 2, axis=0, where=~recordings.missing))


def _named(name: str, tables: Sequence[Array], masks: Sequence[Array], dt: float) -> str:
    """`tables` and `masks` have one signal of each recording."""

    def places() -> Iterator[str]:
        for number, (values, mask) in enumerate(zip(tables, masks, strict=True), 1):
            for first, end in stretches(mask)[: _MOST_NAMED + 1].tolist():
                rows = f"row {end}" if end - first == 1 else f"rows {first + 1}-{end}"
                recording = f" of recording {number}" if len(masks) > 1 else ""
                yield f"{rows}{recording} ({values[first]:.6g} at {first * dt:.6g} s)"

    listed = list(places())
    more = ", and more" if len(listed) > _MOST_NAMED else ""
    return (
        f"{sum(int(mask.sum()) for mask in masks)} reading(s) of {name} are outliers or error values, and were left "
        f"out: {', '.join(listed[:_MOST_NAMED])}{more}. Rows count from 1, and times from the first row."
    )


def _notes(names: Sequence[str], tables: Sequence[Array], masks: Sequence[Array], dt: float) -> list[str]:
    return [
        _named(name, [table[:, i] for table in tables], [mask[:, i] for mask in masks], dt)
        for i, name in enumerate(names)
        if any(mask[:, i].any() for mask in masks)
    ]


def _readings(part: Recording) -> list[OutlierSearch]:
    return [OutlierSearch(y, missing, part.u) for y, missing in zip(part.y.T, part.missing.T, strict=True)]


def _false_outputs(recordings: Recordings) -> Recordings:
    """A suspect is cleared by a model that explains it, and explains the other readings no worse for that."""
    readings = [_readings(part) for part in recordings.parts]
    suspects = [np.column_stack([own.suspects() for own in row]) for row in readings]
    suspects = [mask & ((~mask).sum(axis=0) >= MIN_ROWS // 2) for mask in suspects]
    doubts = [part.missing | mask for part, mask in zip(recordings.parts, suspects, strict=True)]
    if not (any(mask.any() for mask in doubts) or any(own.jumps_back for row in readings for own in row)):
        return recordings
    trusted = _without(recordings, doubts)
    runs = _first_runs(trusted)
    onsets = [
        np.column_stack([own.at_onsets(mask[:, i]) for i, own in enumerate(row)]) & ~part.missing
        for part, row, mask in zip(recordings.parts, readings, suspects, strict=True)
    ]
    if any(mask.any() for mask in onsets):
        rivals = _first_runs(_without(recordings, [mask & ~kept for mask, kept in zip(doubts, onsets, strict=True)]))
        is_real = _misfit(trusted, rivals) <= _AS_GOOD * _misfit(trusted, runs) + _EXACT * trusted.y.std(axis=0)
        runs = [np.where(is_real, rival, run) for rival, run in zip(rivals, runs, strict=True)]
    masks = []
    for part, row, run, mask in zip(recordings.parts, readings, runs, suspects, strict=True):
        doubted = mask | np.column_stack([own.suspects(run[:, i]) for i, own in enumerate(row)])
        errors = part.y - run
        distances = np.abs(errors - interpolated(errors, doubted | part.missing))
        masks.append(part.missing | (doubted & (distances > [_STILL_FAR * own.limit for own in row])))
    return _without(recordings, masks, runs) if any(mask.any() for mask in masks) else recordings


def _false_inputs(recordings: Recordings, wild: Sequence[Array]) -> Recordings:
    """Wild inputs are false if the outputs are better explained without them. The last good value then holds."""
    parts = []
    for part, mask in zip(recordings.parts, wild, strict=True):
        rows = np.where(mask, np.argmin(mask, axis=0), np.arange(len(mask))[:, None])
        parts.append(part._replace(u=np.take_along_axis(part.u, np.maximum.accumulate(rows), axis=0)))
    mended = replace(recordings, parts=parts)
    suspects = [np.column_stack([own.suspects() for own in _readings(part)]) | part.missing for part in parts]

    def misfit(own: Recordings) -> float:
        trusted = _without(own, suspects)
        return float(np.sum(_misfit(trusted, _first_runs(trusted)) / recordings.y.std(axis=0)))

    return mended if _AS_GOOD * misfit(mended) < misfit(recordings) else recordings


def screened(recordings: Recordings, dt: float) -> Screened:
    """Recordings in which nothing is missing or false come back as they are."""
    found = recordings
    notes = []
    with one_thread(), np.errstate(all="ignore"):
        wild = [np.column_stack([wild_inputs(u) for u in part.u.T]) for part in recordings.parts]
        if any(mask.any() for mask in wild) and (found := _false_inputs(recordings, wild)) is not recordings:
            notes = _notes(recordings.input_names, [part.u for part in recordings.parts], wild, dt)
        found = _false_outputs(found)
    found.check_signals()
    new = [after.missing & ~before.missing for after, before in zip(found.parts, recordings.parts, strict=True)]
    return Screened(found, notes + _notes(recordings.output_names, [part.y for part in recordings.parts], new, dt))


def filled_in(recordings: Recordings) -> Recordings:
    """With the missing outputs taken from a first model, and none added to them."""
    if not recordings.missing.any():
        return recordings
    return _without(recordings, [part.missing for part in recordings.parts], _first_runs(recordings))

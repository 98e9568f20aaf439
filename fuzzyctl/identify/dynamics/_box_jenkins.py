"""Fit processes to the log of a closed loop, by Box and Jenkins's prediction error.

A controller answers disturbances, so a free run's errors are correlated with the input and mislead its fit. Here an
autoregression takes from the errors all that their past tells. What is left, the controller could not have known.
"""

from dataclasses import replace

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.identify.dynamics._feedback import noise_order
from fuzzyctl.identify.dynamics._process_fit import Fit, Freedom, Target
from fuzzyctl.identify.dynamics._process_search import search, simplest, unstable_forms
from fuzzyctl.identify.dynamics._statistics import filtered, lagged, whitener

_EVALUATIONS = 20


def _first_whitener(target: Target) -> Array:
    """The denominator of a long ARX model, which is sound under feedback, is the inverse of its noise model."""
    order = noise_order(min(len(piece.y) for piece in target.pieces))
    tables = [np.column_stack([piece.y, piece.u.T]) for piece in target.pieces]
    tables = [table - table.mean(axis=0) for table in tables]
    past = np.vstack([lagged(table, range(1, order + 1), order) for table in tables])
    spread = past.std(axis=0) + 1e-300
    weights = np.linalg.lstsq(past / spread, np.concatenate([table[order:, 0] for table in tables]), rcond=1e-9)[0]
    return np.append(1.0, -(weights / spread)[:: tables[0].shape[1]])


def _disturbances(fit: Fit, gains: Array) -> list[Array]:
    """The errors of the free run over each piece."""
    ends = np.cumsum([len(piece.y) for piece in fit.target.pieces])
    return np.split(replace(fit, target=fit.target.unfiltered).left_by(gains), ends[:-1])


def white_errors(fit: Fit, gains: Array) -> Array:
    """What the autoregression that suits some gains leaves of their errors."""
    errors = _disturbances(fit, gains)
    taps = whitener(errors, len(fit.target.taps) - 1)
    return np.concatenate([filtered(series[None], taps)[0] for series in errors])


def _with_its_noise(fit: Fit) -> Fit:
    """Plant and noise are refined together: in a loop they can stand in for each other, so turns would crawl."""
    sources, n = list(fit.shapes), len(fit.gains)
    times, endless = fit.freedom(sources), np.full(n, np.inf)
    gains = Freedom(fit.gains, np.abs(fit.gains) + 1e-300, -endless, endless)
    both = Freedom(*(np.append(*pair) for pair in zip(gains, times, strict=True)))
    best = both.best(lambda vector: white_errors(fit.at(sources, vector[n:]), vector[:n]), _EVALUATIONS)
    found = fit.at(sources, best[n:])
    taps = whitener(_disturbances(found, best[:n]), len(fit.target.taps) - 1)
    return replace(found, target=replace(fit.target, taps=taps))


def search_in_loop(target: Target) -> Fit:
    """As `search`. The fit's target has the filter that makes its errors white."""
    target = replace(target, taps=_first_whitener(target))
    stable = search(target, _with_its_noise)
    if len(target.pieces[0].u) > 1:  # Paths from several inputs would each have a copy of the one unstable pole.
        return stable
    return simplest([stable, *map(_with_its_noise, unstable_forms(target))])


def has_unstable_pole(target: Target) -> bool:
    """By a long ARX model: a quick sign, and no proof."""
    return bool(np.abs(np.roots(_first_whitener(target))).max(initial=0) > 1)

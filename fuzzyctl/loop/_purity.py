"""The check that a step is pure: that what it gives depends on its arguments alone.

Code may change what it can reach, as a cache or a counter of calls does. Only then is it asked again.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import FrozenInstanceError
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop._snapshot import Snapshot
from fuzzyctl.loop.contracts import Controller, Plant

T = TypeVar("T")
Block = Plant | Controller

_FIRST_PROBES = 4  # which show whether a step changes anything
_PROBES = 32
_PROBE_SIZES = (1.0, 0.01, 10.0, 0.1)
_TOLERANCE = 1e-7  # A solver that starts from its last answer differs by less.


def _impure(fault: str) -> FuzzyctlError:
    return FuzzyctlError(
        f"a step must be pure, so that the same arguments always give the same result, but this one {fault}. Keep all "
        "that it remembers in its state x: raise n_states, read the values from x, and return their next values. For a "
        "plant's dead time, give delay."
    )


def _probes(block: Block, count: int) -> list[Callable[[], ArrayLike]]:
    """Calls of a block's step around its start."""
    rng = np.random.default_rng(0)
    start = np.ravel(block.initial_state())

    def probe(size: float) -> Callable[[], ArrayLike]:
        x = start + size * rng.uniform(-1, 1, start.size) if size < 1 else start
        if isinstance(block, Plant):
            u = block.rest_input() + size * rng.uniform(-1, 1, block.n_inputs)
            return lambda: np.append(
                block.output(x[: block.n_states or None].copy()), block._probed(x.copy(), u.copy())
            )
        r = size * rng.uniform(-1, 1, len(block.named_channels.tracked))
        y = size * rng.uniform(-1, 1, block.n_measurements)
        measured = {name: size * rng.uniform(-1, 1) for name in block.measured}
        return lambda: np.append(*block.step(x.copy(), r.copy(), y.copy(), **measured))

    return [probe(size) for size in np.resize(_PROBE_SIZES, count)]


def _asked(probes: Sequence[Callable[[], ArrayLike]]) -> list[Array]:
    answers = [np.zeros(0)] * len(probes)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        for i, probe in enumerate(probes):
            try:
                answers[i] = np.array(probe(), dtype=np.float64)
            except FrozenInstanceError as error:
                raise _impure(f"writes to a frozen object ({error})") from None
            except Exception:  # A probe may lie outside the domain of the equations.
                continue
    return answers


def _same(these: Sequence[Array], those: Sequence[Array]) -> bool:
    def close(a: Array, b: Array) -> bool:
        size = np.abs(a[np.isfinite(a)]).max(initial=0.0)
        return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=_TOLERANCE * size, equal_nan=True)

    return all(map(close, these, those))


def purely(
    blocks: Sequence[Block],
    work: Callable[[], T],
    results: Callable[[T], Sequence[Array]] = lambda done: (),
    parameters: Mapping[str, Array] | None = None,
) -> T:
    """Do some work that calls the plain Python of some blocks, or kernels that are given some `parameters`.

    If it leaves state behind that changes a step, or its own `results` when it is done again, the state is put back
    and there is an error.
    """
    roots = {**{type(block).__name__: block for block in blocks}, **(parameters or {})}
    before = Snapshot(roots)
    done = work()
    changed = before.changed()
    if not (changed or before.iterators):
        return done

    after = Snapshot(roots)
    probes = [probe for block in blocks for probe in _probes(block, _PROBES)]
    repeats = _same(results(done), results(work()))
    late = _asked(probes[::-1])[::-1]
    keeps_changing = bool(after.changed())
    after.restore()
    before.restore()
    early = _asked(probes)
    before.restore()
    if not (repeats and _same(early, late)):
        is_random = not before.iterators and not _same(early, _asked(probes))
        before.restore()
        if keeps_changing or not is_random:
            raise _impure(f"keeps state in {' and '.join(changed or before.iterators)}")
    after.restore()
    return done


def check_pure(block: Block) -> None:
    """Refuse a block whose step, in plain Python, keeps state from one call to the next. It is left as it was."""
    before = Snapshot({type(block).__name__: block})
    try:
        purely([block], lambda: _asked(_probes(block, _FIRST_PROBES)), results=lambda answers: answers)
    finally:
        before.restore()

"""For the tests of proofs: the prover's arithmetic on formulas and on loops, compiled or with a fault put in."""

import re
import types
from pathlib import Path

import numpy as np

from fuzzyctl.analysis.proof import _enclose, _forms, _functions, _tape, _zonotopes
from fuzzyctl.analysis.proof._families import SIZE
from fuzzyctl.formula import symbols

KERNELS = (_forms, _functions, _zonotopes, _enclose)


def in_python(fault=("", "")):
    """The prover's kernels from their source, uncompiled and with one piece of it replaced."""
    sources = [Path(module.__file__).read_text(encoding="utf-8") for module in KERNELS]
    assert not fault[0] or sum(source.count(fault[0]) for source in sources) == 1
    module = types.ModuleType("faulty")
    own = r"@(inlined|inner|compiled|in_any_order)\n|from \S+\._(forms|functions|zonotopes) import (\([^)]*\)|.*)"
    for source in sources:
        exec(re.sub(own, "", source.replace(*fault) if fault[0] else source), vars(module))
    return module


def enclose(prover, tape, numbers, guess, n_samples, kept=300, settled=10**6):
    """How the box ends, and the envelope up to there. The last two are those of `Targets`."""
    envelope = np.empty((n_samples + 1, 2))
    goals = prover.Targets(settled, np.inf, n_samples, np.inf, np.inf, kept)
    room = prover.Workspace.of([tape])
    with np.errstate(all="ignore"):
        how, _, sample = prover.enclose(room, tape, np.array(numbers, dtype=float), guess, goals, envelope)
    return how, envelope[: n_samples if how == prover.HOLDS else sample], room


def enclose_box(prover, tape, box, n_samples, noise=0.0, **goals):
    site = box.family.site
    settings = [*box.floor, *box.ceiling, noise, 0.0]
    numbers = [(0, box.floor != box.ceiling), *box.ends, *zip(settings, settings, strict=True)]
    return enclose(
        prover, tape, numbers, site.rests[site.nearest(box.centre[box.family.rest_places])], n_samples, **goals
    )


def points_in(box, rng, n):
    """The numbers of some cases, half of each at an end of its range."""
    shares = np.clip(rng.uniform(-0.5, 1.5, (n, 1 + len(box.ends))), 0, 1)
    low, high = np.transpose(box.ends)
    others = np.clip(low + shares[:, 1:] * (high - low), low, high)
    floor, ceiling = (plane[0] + others @ plane[1:] for plane in (box.floor, box.ceiling))
    return np.column_stack([floor + shares[:, SIZE] * (ceiling - floor), others])


class Enclosed:
    """A formula of some numbers, over a box of them. At each point of that it gives the least and the most."""

    def __init__(self, formula, n_inputs):
        inputs = symbols(n_inputs)
        (result,) = _tape.simplified([formula(*inputs)])
        step = _tape.Step({}, _tape.Checks(result, np.float64(1e140)))
        self.tape = _tape.tape_of(inputs, [], _tape.Step({}), {}, step, step)
        self.rooms = {}

    def __call__(self, box, points, prover=_enclose):
        if prover not in self.rooms:
            self.rooms[prover] = prover.Workspace.of([self.tape])
        room, place = self.rooms[prover], self.tape.first.past
        goals = prover.Targets(9, np.inf, 1, np.inf, np.inf, 99)
        with np.errstate(all="ignore"):
            prover.enclose(room, self.tape, np.array(box, dtype=float), np.empty(0), goals, np.empty((2, 2)))
        f = room.run
        free = [i for i, (low, high) in enumerate(box) if low < high]
        own = [(points[:, i] - f.centres[i]) / f.terms[i, j] for j, i in enumerate(free)]
        products = [a * b if i != j else 2 * a * a - 1 for i, a in enumerate(own) for j, b in enumerate(own[: i + 1])]
        terms = f.terms[place, : min(f.lengths[place], len(own) + len(products))]
        middle = f.centres[place] + sum(t * s for t, s in zip(terms, own + products, strict=False)) + 0 * points[:, 0]
        loose = np.abs(f.terms[place, terms.size : f.lengths[place]]).sum() + f.slacks[place]
        loose += 1e-15 * np.abs(terms).sum() * (1 + abs(f.centres[place]) / (f.radii[place] or 1))  # the rounding here
        return np.maximum(middle - loose, f.lows[place]), np.minimum(middle + loose, f.highs[place])

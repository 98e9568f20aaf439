"""For the tests of proofs: the prover's arithmetic on formulas and on loops, compiled or with a fault put in."""

import math
import re
import types
from pathlib import Path

import numpy as np
from scipy.special import eval_chebyt

from fuzzyctl.analysis.proof import _enclose, _forms, _functions, _kinks, _tape, _zonotopes
from fuzzyctl.analysis.proof._families import SIZE
from fuzzyctl.analysis.proof._polynomials import polynomials
from fuzzyctl.formula import symbols

KERNELS = (_forms, _functions, _kinks, _zonotopes, _enclose)


def in_python(fault=("", "")):
    """The prover's kernels from their source, uncompiled and with one piece of it replaced."""
    sources = [Path(module.__file__).read_text(encoding="utf-8") for module in KERNELS]
    assert not fault[0] or sum(source.count(fault[0]) for source in sources) == 1
    module = types.ModuleType("faulty")
    own = r"@(inlined|inner|compiled|in_any_order)\n|from \S+\._(forms|functions|kinks|zonotopes) import (\([^)]*\)|.*)"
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
    settings = [*box.slopes, noise, 0.0]
    numbers = [box.offsets, *box.ends, *zip(settings, settings, strict=True)]
    return enclose(
        prover, tape, numbers, site.rests[site.nearest(box.centre[box.family.rest_places])], n_samples, **goals
    )


def points_in(box, rng, n):
    """The numbers of some cases, half of each at an end of its range."""
    shares = np.clip(rng.uniform(-0.5, 1.5, (n, 1 + len(box.ends))), 0, 1)
    low, high = np.transpose(box.ends)
    others = np.clip(low + shares[:, 1:] * (high - low), low, high)
    offsets = box.offsets[0] + shares[:, SIZE] * (box.offsets[1] - box.offsets[0])
    return np.column_stack([offsets + others @ box.slopes, others])


class Enclosed:
    """A formula of some numbers, over a box of them. At each point of that it gives the least and the most."""

    def __init__(self, formula, n_inputs):
        inputs = symbols(n_inputs)
        (result,) = _tape.simplified([formula(*inputs)])
        step = _tape.Step({}, _tape.Checks(result, np.float64(1e140)))
        self.tape = _tape.tape_of(inputs, [], _tape.Step({}), {}, step, step)
        self.rooms = {}
        self.n_samples, self.kept = 1, 99

    @classmethod
    def repeated(cls, sample, n_samples, kept):
        """Of what `sample(state, gain, load)` gives beside the next state, over starts, gains and loads."""
        self = cls(abs, 1)
        (start, *others), states = symbols(3), symbols(2)
        steps = []
        for state in ([start, 0.0], states):
            following, result = sample(state, *others)
            *following, result = _tape.simplified([*following, result])
            steps.append(_tape.Step(dict(zip(states, following, strict=True)), _tape.Checks(result, 1e140, [1.0])))
        self.tape = _tape.tape_of([start, *others], [], _tape.Step({}), {}, *steps)
        self.n_samples, self.kept = int(n_samples), int(kept)
        return self

    def __call__(self, box, points, prover=_enclose):
        if prover not in self.rooms:
            self.rooms[prover] = prover.Workspace.of([self.tape])
        room, place = self.rooms[prover], (self.tape.later if self.n_samples > 1 else self.tape.first).past
        goals = prover.Targets(99, np.inf, self.n_samples, np.inf, np.inf, self.kept)
        with np.errstate(all="ignore"):
            prover.enclose(room, self.tape, np.array(box, dtype=float), np.empty(0), goals, np.empty((2, 2)))
        f = room.run
        free = [i for i, (low, high) in enumerate(box) if low < high]
        own = [(points[:, i] - f.centres[i]) / f.terms[i, j] for j, i in enumerate(free)]
        values = [math.prod(map(eval_chebyt, degrees, own)) for degrees in polynomials(len(own))]
        terms = f.terms[place, : min(f.lengths[place], len(values))]
        middle = f.centres[place] + sum(t * s for t, s in zip(terms, values, strict=False)) + 0 * points[:, 0]
        loose = np.abs(f.terms[place, terms.size : f.lengths[place]]).sum() + f.slacks[place]
        loose += 1e-15 * np.abs(terms).sum() * (1 + abs(f.centres[place]) / (f.radii[place] or 1))  # the rounding here
        return np.maximum(middle - loose, f.lows[place]), np.minimum(middle + loose, f.highs[place])

"""Tuning a given system against data: seeded refits, and the time beside scipy's differential evolution."""

from common import one_core

one_core()

import sys
import time
import warnings

import numpy as np
from scipy.optimize import differential_evolution

import fuzzyctl as fz
from fuzzyctl.errors import CoverageWarning
from fuzzyctl.fuzzy import FuzzySystem, constant, gaussmf, trimf, type2

KINDS = ("Mamdani", "Mamdani, loose triangles", "Sugeno", "Sugeno, Gaussian", "type-2 Sugeno")
PATIENCE = 60.0  # CPU seconds that differential evolution gets


def system(kind: str, peaks: np.ndarray, table: np.ndarray, stretch: np.ndarray) -> FuzzySystem:
    """Two inputs and an output, whose sets have these `peaks`. Unless they are a partition, they are stretched."""
    labels = [f"s{i}" for i in range(len(table))]
    variables = []
    for name, own, factors in zip(("e", "de", "u"), peaks, stretch, strict=True):
        variable = fz.Variable.triangles(name, (-1, 1), labels, peaks=own)
        step = 2 / (len(table) - 1)
        shapes = zip(labels, own, step * factors, strict=True)
        if "Sugeno" in kind and name == "u":
            variable = fz.Variable(
                name, (-1, 1), dict(zip(labels, map(constant, np.linspace(-1, 1, len(own))), strict=True))
            )
        elif "Gaussian" in kind:
            variable = fz.Variable(name, (-1, 1), {label: gaussmf(0.4 * w, c) for label, c, w in shapes})
        elif "loose" in kind:
            variable = fz.Variable(name, (-1, 1), {label: trimf(c - 1.1 * w, c, c + 1.1 * w) for label, c, w in shapes})
        elif "type-2" in kind:
            variable = fz.Variable(name, (-1, 1), {label: type2(s, lag=0.2) for label, s in variable.sets.items()})
        variables.append(variable)
    rules = [f"if e is s{i} and de is s{j} then u is s{k}" for (i, j), k in np.ndenumerate(table)]
    cls = fz.SugenoType2 if "type-2" in kind else fz.Sugeno if "Sugeno" in kind else fz.Mamdani
    return cls(variables[:2], variables[2:], rules)


def diagonal(n: int) -> np.ndarray:
    return np.clip(np.add.outer(range(n), range(n)) - n // 2, 0, n - 1)


def moved(n: int, rng: np.random.Generator) -> np.ndarray:
    peaks = np.tile(np.linspace(-1, 1, n), (3, 1))
    peaks[:, 1:-1] += rng.uniform(-0.6, 0.6, (3, n - 2)) / (n - 1)
    return peaks


def refit(kind: str, change: str, seed: int) -> float:
    """The share of the error that is left on 2,000 fresh points. Odd seeds start from the even, symmetric system."""
    rng = np.random.default_rng(seed)
    n = (5, 7)[seed // 2 % 2]
    even = np.tile(np.linspace(-1, 1, n), (3, 1))
    regular = system(kind, even, diagonal(n), np.ones((3, n)))
    if change == "sets":
        other = system(kind, moved(n, rng), diagonal(n), rng.uniform(0.85, 1.15, (3, n)))
    else:
        table = diagonal(n)
        cells = rng.choice(n * n, n * n // 5, replace=False)
        table.flat[cells] = (table.flat[cells] + rng.integers(1, n, cells.size)) % n
        other = system(kind, even, table, np.ones((3, n)))
    start, truth = (regular, other) if seed % 2 else (other, regular)
    X, fresh = np.split(rng.uniform(-1, 1, (2600, 2)), [600])
    tuned = fz.tune_system(start, X, truth(X), free=["sets", "rules", "weights"], seed=seed)
    return float(np.linalg.norm(tuned(fresh) - truth(fresh)) / np.linalg.norm(start(fresh) - truth(fresh)))


def refits(seeds: range = range(20)) -> None:
    for kind in KINDS:
        for change in ("sets", "conclusions"):
            began = time.process_time()
            left = np.array([refit(kind, change, seed) for seed in seeds])
            each = (time.process_time() - began) / len(left)
            print(f"{kind}, {change}: {np.sum(left <= 0.05)}/{len(left)}, at worst {left.max():.1%}, {each:.1f} s")


def against_differential_evolution() -> None:
    """49 rules and 1,000 rows with noise. Both move the same 15 peaks; scipy stops within 5% of our error."""
    rng = np.random.default_rng(0)
    even = np.tile(np.linspace(-1, 1, 7), (3, 1))

    def built(peaks: np.ndarray) -> FuzzySystem:
        return system("Mamdani", peaks, diagonal(7), np.ones((3, 7)))

    X = rng.uniform(-1, 1, (1000, 2))
    y = built(moved(7, rng))(X) + 0.01 * rng.standard_normal(len(X))

    def error(candidate: FuzzySystem) -> float:
        return float(np.sqrt(np.mean((candidate(X) - y) ** 2)))

    fz.tune_system(built(even), X, y, free=["sets"], budget=10)  # Loads the kernels.
    began = time.process_time()
    ours = error(fz.tune_system(built(even), X, y, free=["sets"]))
    seconds = time.process_time() - began
    began = time.process_time()
    found = differential_evolution(
        lambda shifts: error(built(even + np.pad(shifts.reshape(3, 5), ((0, 0), (1, 1))))),
        [(-0.16, 0.16)] * 15,
        x0=np.zeros(15),
        seed=0,
        polish=False,
        tol=0,
        callback=lambda intermediate_result: (
            intermediate_result.fun <= 1.05 * ours or time.process_time() > began + PATIENCE
        ),
    )
    theirs = time.process_time() - began
    print(f"RMSE {error(built(even)):.4f} -> {ours:.4f} in {seconds:.2f} s")
    print(f"differential evolution: {found.fun:.4f} in {theirs:.1f} s, {theirs / seconds:.0f} times as long")


if __name__ == "__main__":
    warnings.simplefilter("ignore", CoverageWarning)
    if "speed" not in sys.argv:
        refits()
    if "refits" not in sys.argv:
        against_differential_evolution()

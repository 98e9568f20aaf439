"""A kernel runs as plain Python until its work repays compiling, and gives the same bits either way."""

import copy
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from random_systems import CURVED, LINEAR, random_nested, random_points, random_system, random_table
from test_type2 import random_type2

import fuzzyctl as fz
from fuzzyctl import _jit
from fuzzyctl.controllers import PDFLC

pytestmark = pytest.mark.filterwarnings("ignore::fuzzyctl.errors.FuzzyctlWarning")

SYSTEMS = {
    "straight": lambda seed: random_system(seed, LINEAR),
    "curved": lambda seed: random_system(seed, CURVED),
    "bisector": lambda seed: random_system(seed, CURVED + LINEAR, defuzzifier="bisector"),
    "maxima": lambda seed: random_system(seed, CURVED + LINEAR, defuzzifier="mom"),
    "grid": lambda seed: random_system(seed, CURVED, resolution=101),
    "nested": lambda seed: random_nested(seed, CURVED, fz.Sugeno),
    "table": random_table,
    "type 2": lambda seed: random_type2(seed, seed % 2 == 0, LINEAR if seed % 4 > 1 else CURVED),
}


def results(kind, seed):
    system = SYSTEMS[kind](seed)
    points = random_points(system, 3, seed)
    return system.packed, system.where_fired(points), system.firing_strengths(points)


@pytest.mark.parametrize("kind", SYSTEMS)
def test_plain_python_gives_the_bits_of_machine_code(kind, monkeypatch):
    def plain(self, *arguments):
        with np.errstate(all="ignore"):
            return self._plain(*arguments)

    expected = [results(kind, seed) for seed in range(6)]
    monkeypatch.setattr(_jit.Tiered, "__call__", plain)
    for seed, own in enumerate(expected):
        for found, compiled in zip(results(kind, seed), own, strict=True):
            np.testing.assert_array_equal(found, compiled)


def test_a_kernel_is_compiled_once_its_work_repays_that(monkeypatch):
    monkeypatch.setattr(_jit, "PLAIN_STEPS", 10)
    kernel = _jit.tiered(lambda x: 4)(lambda x: x + 1)
    assert [kernel(1), kernel(2)] == [2, 3] and not kernel._compiled.signatures
    assert kernel(3) == 4 and kernel._compiled.signatures


def test_where_python_raises_the_result_is_that_of_machine_code(monkeypatch):
    monkeypatch.setattr(_jit, "PLAIN_STEPS", 10)
    assert _jit.tiered(lambda x: 1)(lambda x: math.exp(x))(1000.0) == math.inf


def test_a_first_value_compiles_nothing_and_many_do(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code = f"""
from pathlib import Path
import fuzzyctl as fz
x = fz.Variable.triangles("x", (0, 1), ["low", "high"])
system = fz.Sugeno([x], [fz.Variable("y", (0, 4))], ["if x is low then y = 0", "if x is high then y = 4"])
for n in (1, 30_000):
    assert {{system([0.25]) for _ in range(n)}} == {{1.0}}
    print(any(Path({str(tmp_path)!r}).rglob("*.nbi")))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\nTrue\n"


@pytest.mark.parametrize("again", [copy.deepcopy, lambda system: pickle.loads(pickle.dumps(system))])
def test_a_copy_of_a_called_system_reads_its_own_numbers(again):
    system = PDFLC.standard_system().replace()
    value = system([0.3, -0.1])
    other = again(system)
    system._packed[:] = 0.0
    assert other([0.3, -0.1]) == value

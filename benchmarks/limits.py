"""How the time to build a system grows up to each stated limit: a tenth of the limit against the limit itself.

Linear growth is a ratio of 10, and quadratic growth one of 100.
"""

import platform
import time
from collections.abc import Callable
from functools import partial
from itertools import product

from common import one_core

one_core()

from rich.console import Console
from rich.table import Table

from fuzzyctl.fuzzy import FuzzySystem, Mamdani, Sugeno, Variable, gaussmf

SETS, RULES, VARIABLES = 10_000, 100_000, 1_000


def triangles(name: str, n: int) -> Variable:
    return Variable.triangles(name, (0, 1), [f"s{i}" for i in range(n)])


def gaussians(name: str, n: int, width: float | None = None) -> Variable:
    return Variable(name, (0, 1), {f"s{i}": gaussmf(width or 1 / n, i / (n - 1)) for i in range(n)})


def mamdani(shape: Callable[[str, int], Variable], n_in: int, n_out: int) -> FuzzySystem:
    rules = [f"if x is s{i % n_in} then y is s{i % n_out}" for i in range(max(n_in, n_out))]
    return Mamdani([shape("x", n_in)], [shape("y", n_out)], rules)


def sugeno(shape: Callable[[str, int], Variable], n: int) -> FuzzySystem:
    return Sugeno([shape("x", n)], [Variable("y", (0, n))], [f"if x is s{i} then y = x + {i}" for i in range(n)])


def rule_table(n_rules: int) -> FuzzySystem:
    side = int(n_rules**0.5)
    rules = [f"if a is s{i} and b is s{j} then y is s{(i + j) % 7}" for i, j in product(range(side), repeat=2)]
    return Mamdani([triangles("a", side), triangles("b", side)], [triangles("y", 7)], rules)


def chain(n_inputs: int, n_outputs: int) -> FuzzySystem:
    """Two rules for each of the inputs or outputs, whichever are more."""
    pairs = [(i % n_inputs, i % n_outputs) for i in range(max(n_inputs, n_outputs))]
    rules = [f"if x{i} is s{k} then y{o} is s{k}" for i, o in pairs for k in (0, 1)]
    inputs, outputs = (
        [triangles(f"x{i}", 2) for i in range(n_inputs)],
        [triangles(f"y{o}", 2) for o in range(n_outputs)],
    )
    return Mamdani(inputs, outputs, rules)


JOBS: list[tuple[str, int, Callable[[int], FuzzySystem]]] = [
    ("Mamdani, triangles on an input", SETS, lambda n: mamdani(triangles, n, 5)),
    ("Mamdani, triangles on an output", SETS, lambda n: mamdani(triangles, 5, n)),
    ("Mamdani, Gaussians on an input", SETS, lambda n: mamdani(gaussians, n, 5)),
    ("Mamdani, Gaussians on an output", SETS, lambda n: mamdani(gaussians, 5, n)),
    ("Mamdani, wide Gaussians on both", SETS, lambda n: mamdani(partial(gaussians, width=0.01), n, n)),
    ("Sugeno, triangles", SETS, partial(sugeno, triangles)),
    ("Sugeno, Gaussians", SETS, partial(sugeno, gaussians)),
    ("Rules in a table", RULES, rule_table),
    ("Inputs", VARIABLES, lambda n: chain(n, 1)),
    ("Outputs", VARIABLES, lambda n: chain(1, n)),
    ("Inputs and outputs", VARIABLES, lambda n: chain(n, n)),
]


def seconds(build: Callable[[int], FuzzySystem], size: int, repeats: int) -> float:
    """The least processor time of several builds."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        build(size)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    table = Table("Job", "Limit", "A tenth", "The limit", "Ratio", title="Building", caption=platform.platform())
    for job, limit, build in JOBS:
        small, large = seconds(build, limit // 10, 3), seconds(build, limit, 2)
        table.add_row(job, f"{limit:,}", f"{small:.3f} s", f"{large:.2f} s", f"{large / small:.1f}")
    Console(width=120).print(table)


if __name__ == "__main__":
    main()

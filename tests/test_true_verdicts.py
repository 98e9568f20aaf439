"""On random plants and tasks, a run that passes meets every requirement in a plain simulation that shares no engine."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pytest
from scipy.signal import cont2discrete, tf2ss
from verdicts import ran

from fuzzyctl.controllers import PID

DT, POINTS, DURATION = 0.25, 10, 40.0
N_FRESH = 30


class Process(NamedTuple):
    num: list
    den: list
    delay_points: int

    def table(self):
        return f'type = "transfer_function"\nnum = {self.num}\nden = {self.den}\ndt = {DT}\ndelay = {self.delay}\n'

    @property
    def delay(self):
        return self.delay_points * DT / POINTS


class Case(NamedTuple):
    kind: str
    variant: int
    start: float
    size: float
    gain: float
    load: float


def random_process(rng):
    """A lag with dead time, and perhaps an inverse response, or a mode near the sampling rate."""
    num, den = np.array([rng.uniform(0.7, 1.4)]), np.polymul([rng.uniform(1, 3), 1], [rng.uniform(0.1, 0.8), 1])
    if rng.random() < 0.3:
        num = np.polymul(num, [-rng.uniform(0.1, 0.5), 1])
    if rng.random() < 0.3:
        rate = 2 * np.pi / DT * rng.choice([1.0, 0.93])
        mode = np.array([1, rng.uniform(0.3, 2), rate**2])
        num, den = np.polyadd(np.polymul(num, mode), rng.uniform(0, 0.1) * rate**2 * den), np.polymul(den, mode)
    return Process(num.tolist(), den.tolist(), int(rng.integers(0, 25)))


def random_job(seed):
    rng = np.random.default_rng(seed)
    process = random_process(rng)
    variants = [process._replace(num=(rng.uniform(0.8, 1.3) * np.array(process.num)).tolist())][: rng.integers(2)]
    actuator = {"input_limits": [-float(rng.choice([2.0, 8, 8])), 8.0]}
    if rng.random() < 0.4:
        actuator["rate_limits"] = [-float(rng.choice([0.5, 3])), 3.0]
    offered = {
        "upsets": [0.1, 0.4],
        "moves": {"distance": [0.5, 2.0], "speed": 0.2, "acceleration": 0.1},
        "gain": [0.8, 1.25],
        "load": 0.15,
        "noise": float(rng.choice([1e-9, 1e-5])),
        "setpoints": [0.5, 3.0],
        "directions": [-1],
    }
    task = {key: value for key, value in offered.items() if rng.random() < (0.15 if key == "directions" else 0.4)}
    task |= {"steps": [0.4, 2.0], "duration": DURATION, "margin": 0.2}
    kp = rng.uniform(0.4, 1.2)
    return (
        rng,
        [process, *variants],
        actuator,
        task,
        {"kp": kp, "ki": kp / rng.uniform(1.3, 3), "b": rng.uniform(0.5, 1)},
    )


def cases_of(task, n_variants, rng):
    """The corners, and then fresh cases."""
    sizes = {
        kind: task[kind]["distance"] if kind == "moves" else task[kind]
        for kind in ("steps", "moves", "upsets")
        if kind in task
    }
    low, high = task.get("setpoints", [0, 0])
    gains, load = task.get("gain", [1, 1]), task.get("load", 0)
    cases = []
    for kind, ends in sizes.items():
        signs = [1, -1] if kind == "upsets" else task.get("directions", [1, -1])
        rows = [*product(range(n_variants), {low, high}, signs, ends, set(gains), {-load, load})]
        for _ in range(N_FRESH // len(sizes)):
            drawn = (rng.uniform(*span) for span in (ends, gains, (-load, load)))
            rows.append((rng.integers(n_variants), rng.uniform(low, high), rng.choice(signs), *drawn))
        for variant, start, sign, size, gain, push in rows:
            if kind == "upsets":
                cases.append(Case(kind, variant, start, 0.0, gain, sign * size))
            elif low == high or low <= start + sign * size <= high:
                cases.append(Case(kind, variant, start, sign * size, gain, push))
    return list(dict.fromkeys(cases))


def reference_of(case, task, t):
    if case.kind != "moves":
        return np.full(t.size, case.start + case.size)
    distance, acceleration = abs(case.size), task["moves"]["acceleration"]
    top = min(task["moves"]["speed"], np.sqrt(distance * acceleration))
    fine = np.linspace(0, distance / top + top / acceleration, 2001)
    speed = np.minimum(top, acceleration * np.minimum(fine, fine[-1] - fine))
    travelled = np.append(0, np.cumsum(speed[1:] + speed[:-1]))
    return case.start + case.size * np.interp(t, fine, travelled / travelled[-1])


def simulated(process, actuator, task, gains, cases, rng):
    """The outputs at POINTS times in each sample: (times, cases)."""
    a, b, c, _ = tf2ss(process.num, process.den)
    a, b, *_ = cont2discrete((a, b, c, 0), DT / POINTS)
    starts, factors, loads = (np.array([getattr(case, name) for case in cases]) for name in ("start", "gain", "load"))
    rest = starts * process.den[-1] / process.num[-1]
    x = np.linalg.solve(np.eye(len(a)) - a, b) * rest
    law = PID(**gains, dt=DT, limits=actuator["input_limits"], rate_limits=actuator.get("rate_limits"))
    running = [law.start(u=command) for command in rest]
    t = np.arange(round(DURATION / DT)) * DT
    references = np.array([reference_of(case, task, t) for case in cases]).T
    line, outputs = [rest] * process.delay_points, []
    for r in references:
        measured = (c @ x)[0] + rng.normal(0, task.get("noise", 0), len(cases))
        u = np.array([own.step(*pair) for own, *pair in zip(running, r, measured, strict=True)])
        for _ in range(POINTS):
            line.append(u)
            outputs.append((c @ x)[0])
            load = loads if len(outputs) > process.delay_points % POINTS else 0
            x = a @ x + b * (rest + factors * (line.pop(0) + load - rest))
    return np.array(outputs)


def figures_of(case, y):
    """Those that a task can require of this case."""
    error = np.abs(y - case.start - case.size)
    band = 0.02 * abs(case.size) or max(0.05 * error.max(), 1e-4)
    settling = (np.flatnonzero(error >= band).max(initial=-1) + 1) * DT / POINTS
    found = {"settles": settling, "highest": y.max(), "lowest": -y.min()}
    if case.size:
        progress = (y - case.start) / case.size
        found |= {"overshoot": 100 * (progress.max() - 1), "undershoot": -100 * progress.min()}
    return found | {"settling_time": settling} if case.kind == "steps" else found


def worst_of(figures):
    return {name: max(own.get(name, -np.inf) for own in figures) for name in sorted(set().union(*figures))}


def as_toml(table):
    def value(entry):
        return f"{{ {as_toml(entry).strip().replace(chr(10), ', ')} }}" if isinstance(entry, dict) else repr(entry)

    return "".join(f"{key} = {value(entry)}\n" for key, entry in table.items())


def is_left_out(case, left_out):
    return any(
        (case.kind, np.sign(case.size)) == (part["kind"], part["direction"])
        and part["sizes"][0] <= abs(case.size) <= part["sizes"][1]
        for part in left_out
    )


def judged(cli, seed):
    """The exit status, and the requirements that the plain simulation misses. They lie close to its worst figures."""
    rng, processes, actuator, task, gains = random_job(seed)
    cases, figures = cases_of(task, len(processes), rng), {}
    for variant, process in enumerate(processes):
        own = [case for case in cases if case.variant == variant]
        outputs = simulated(process, actuator, task, gains, own, rng).T
        figures |= {case: figures_of(case, y) for case, y in zip(own, outputs, strict=True)}
    worst = worst_of(figures.values())
    limits = {
        name: value + max(abs(value), 1) * rng.choice([-0.02, 0.03], p=[0.15, 0.85]) for name, value in worst.items()
    }
    limits = {name: float(value) for name, value in limits.items() if value > 0 and rng.random() < 0.7}
    limits["settles"] = DURATION - DT / POINTS
    task |= {name: limits[name] for name in ("overshoot", "undershoot", "settling_time") if name in limits}
    if limits.keys() & {"lowest", "highest"}:
        task["bounds"] = {"y": [-limits.get("lowest", np.inf), limits.get("highest", np.inf)]}
    text = f"[plant]\n{processes[0].table()}{as_toml(actuator)}[task]\n{as_toml(task)}"
    text += "".join(f"[[task.variants]]\n{process.table()}" for process in processes[1:])
    text += f'[design]\nheld_out = 10\n[controllers.mine]\ntype = "PID"\n{as_toml(gains)}'
    status, results, error = ran(cli, text)
    assert status < 2 or "impossible" in error or "outside its bounds" in error, error
    kept = worst_of([own for case, own in figures.items() if not (results and is_left_out(case, results["left_out"]))])
    return status, [name for name, limit in limits.items() if kept[name] > limit]


@pytest.mark.slow
def test_a_run_that_passes_holds_in_a_plain_simulation(cli):
    outcomes = {seed: judged(cli, seed) for seed in range(14)}
    assert not {seed: misses for seed, (status, misses) in outcomes.items() if status == 0 and misses}
    assert any(status == 0 for status, _ in outcomes.values()) and any(misses for _, misses in outcomes.values())

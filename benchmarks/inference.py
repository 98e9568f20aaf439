"""The 49-rule Mamdani PD system against ferrifuzz, scikit-fuzzy and python-control, on one core."""

from common import best_time, in_turns, one_core, show

one_core()

import control
import ferrifuzz
import numpy as np
from skfuzzy import control as skcontrol
from skfuzzy import trimf

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC
from fuzzyctl.plants import HDDServo

SYSTEM = PDFLC.standard_system()
PLANT = HDDServo()
LAW = PDFLC(0.02, 0.1, 3.0, dt=PLANT.dt, limits=PLANT.input_limits)


def as_ferrifuzz() -> ferrifuzz.FuzzySystem:
    peer = ferrifuzz.FuzzySystem()
    for ours in (*SYSTEM.inputs, *SYSTEM.outputs):
        variable = ferrifuzz.Variable(ours.name, *ours.range)
        for name, term in ours.terms.items():
            variable[name] = ferrifuzz.mf.triangle(*term.params)
        (peer.add_input if ours in SYSTEM.inputs else peer.add_output)(variable)
    for sentence in SYSTEM.sentences():
        peer += sentence
    return peer


def as_skfuzzy() -> skcontrol.ControlSystem:
    grid = np.linspace(-1, 1, 61)
    peers = {v.name: skcontrol.Antecedent(grid, v.name) for v in SYSTEM.inputs}
    peers["u"] = skcontrol.Consequent(grid, "u")
    for ours in (*SYSTEM.inputs, *SYSTEM.outputs):
        for name, term in ours.terms.items():
            peers[ours.name][name] = trimf(grid, term.params)
    clauses = [[peers[c.variable][c.term] for c in (*rule.premises, *rule.conclusions)] for rule in SYSTEM.rules]
    return skcontrol.ControlSystem([skcontrol.Rule(e & de, u) for e, de, u in clauses])


def python_loop(peer: ferrifuzz.FuzzySystem, r: np.ndarray) -> list[float]:
    """The loop that a user of ferrifuzz would write."""
    y = speed = last = 0.0
    gain, outputs = LAW.to_fuzzy().output_gains[0], []
    for target in r.tolist():
        outputs.append(y)
        u = min(max(gain * peer.evaluate([LAW.ke * (target - y), LAW.kde * (last - y)])[0], -3.0), 3.0)
        last, y, speed = y, y + 1.664 * speed + 1.384 * u, speed + 1.664 * u
    return outputs


def main() -> None:
    ferri, sk = as_ferrifuzz(), as_skfuzzy()
    x = np.random.default_rng(0).uniform(-1, 1, (100_000, 2))
    points, columns = x[:5000].tolist(), {"e": x[:, 0].copy(), "de": x[:, 1].copy()}

    def sk_batch(n: int) -> np.ndarray:
        run = skcontrol.ControlSystemSimulation(sk, cache=False)
        run.inputs({name: column[:n] if n > 1 else column[0] for name, column in columns.items()})
        run.compute()
        return run.output["u"]

    their_batch, batch = np.divide(in_turns(lambda: ferri.compute_batch(columns), lambda: SYSTEM(x)), len(x))
    calls = in_turns(lambda: [*map(ferri.evaluate, points)], lambda: [*map(SYSTEM, points)], 40)
    their_call, call = np.divide(calls, len(points))
    t = np.arange(50_001) * PLANT.dt
    r = 40 * np.sign(np.sin(2 * np.pi * 25 * t))
    loops = in_turns(lambda: python_loop(ferri, r), lambda: fz.simulate(PLANT, LAW, r), 20)
    their_loop, loop = np.divide(loops, t.size)
    servo = control.ss([[1, 1.664], [0, 1]], [[1.384], [1.664]], [[1, 0]], 0, PLANT.dt, inputs="u", outputs="y")
    closed = control.interconnect([servo, LAW.to_control()], inputs="r", outputs="y")
    in_control = best_time(lambda: control.input_output_response(closed, t[:1000], r[:1000]), 2) / 1000
    show(
        "49-rule Mamdani system, per point or per step",
        [
            ("batch", "ferrifuzz", their_batch, batch),
            ("batch", "scikit-fuzzy", best_time(lambda: sk_batch(1000), 2) / 1000, batch),
            ("one call", "ferrifuzz", their_call, call),
            ("one call", "scikit-fuzzy", best_time(lambda: sk_batch(1)), call),
            ("closed loop", "Python around ferrifuzz", their_loop, loop),
            ("closed loop", "python-control around ours", in_control, loop),
        ],
    )
    print("Largest difference from our exact centroid:")
    print(f"  ferrifuzz {np.abs(ferri.compute_batch(columns)['u'] - SYSTEM(x)).max():.1e}")
    print(f"  scikit-fuzzy {np.abs(sk_batch(1000) - SYSTEM(x[:1000])).max():.1e}")


if __name__ == "__main__":
    main()

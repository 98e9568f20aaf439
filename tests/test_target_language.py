"""A new target language is one file, whose code gives the controller's commands."""

import runpy
from dataclasses import dataclass

import numpy as np
import pytest
from firmware import random_rules
from samples import FIXTURES, SERVO, controllers
from test_channels import LOOPS

import fuzzyctl as fz
from fuzzyctl.codegen import targets
from fuzzyctl.controllers import PID
from fuzzyctl.formula import least, most, named, where
from fuzzyctl.fuzzy import trimf
from fuzzyctl.loop import Law

pytestmark = pytest.mark.filterwarnings("ignore::fuzzyctl.errors.FuzzyctlWarning")


@pytest.fixture(autouse=True)
def with_the_new_target(monkeypatch):
    monkeypatch.setattr(targets, "__path__", [*targets.__path__, str(FIXTURES / "targets")])


def exported(law, folder, **options):
    fz.save(law, folder / "law.script", **options)
    return runpy.run_path(folder / "law.script")["Controller"]()


def assert_same_commands(law, code, size):
    """In automatic, in manual, at a failed sensor, and in manual at a failed sensor."""
    rng = np.random.default_rng(0)
    channels = law.named_channels
    running = law.start()

    def plain(values):
        return values.item() if channels.is_single else values.tolist()

    for k in range(120):
        r = plain(size * np.sin(k // 15 + np.arange(len(channels.tracked))))
        y = size * rng.normal(size=len(channels.outputs)) / (1 + k % 15)
        y[-1] = np.nan if k in (20, 50, 51, 52, 85) else y[-1]
        manual = rng.uniform(-4, 4, law.n_commands) if 30 <= k < 36 or 80 <= k < 90 else None
        expected = running.step(r, plain(y)) if manual is None else running.follow(r, plain(y), plain(manual))
        found = code.step(r, plain(y), None if manual is None else plain(manual))
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=f"sample {k}")
        assert code.status == running.status


def with_a_gap(kind=fz.Sugeno, **settings):
    """No rule fires at a small error."""
    e = fz.Variable("e", (-50, 50), {"low": trimf(-90, -50, -8), "high": trimf(8, 50, 90)})
    u = fz.Variable.triangles("u*/", (-3, 1), ["low", "high"]) if kind is fz.Mamdani else fz.Variable("u*/", (-3, 1))
    ends = ("is low", "is high") if kind is fz.Mamdani else ("= 0.02*e", "= 1")
    rules = [f'if e is {term} then "u*/" {end}' for term, end in zip(e.terms, ends, strict=True)]
    return fz.FuzzyController(kind([e], [u], rules, **settings), ki=1.0, **SERVO)


LAWS = {
    "pid that holds": lambda: PID(0.01, 5.0, 1e-5, 1e-3, rate_limits=(-900, 900), safe_command="hold", **SERVO),
    "pid that wraps": lambda: PID(0.01, 5.0, wrap=360, safe_command=0.5, **SERVO),
    "rules": lambda: random_rules(0, 3, integral=True),
    "filtered rules": lambda: fz.load(FIXTURES / "v2" / "filtered.json"),
    "mamdani table": lambda: controllers()["pd_flc"],
    "rules with a gap": with_a_gap,
    "mimo": lambda: next(iter(LOOPS.values()))()[1],
}


@pytest.mark.parametrize("name", LAWS)
def test_its_code_equals_the_controller(name, tmp_path):
    law = LAWS[name]()
    assert_same_commands(law, exported(law, tmp_path, tunable=name == "rules"), size=1 if name == "mimo" else 40)


@dataclass(frozen=True)
class RandomFormula(Law):
    """Its states swap places, and its values have awkward names."""

    seed: int = 0

    def equations(self, tick):
        rng = np.random.default_rng(self.seed)
        first = tick.recall("first")
        second = tick.recall("second")
        values = [tick.r[0], tick.y[0], first, second]
        for _ in range(40):
            a, b, c = (values[i] for i in rng.integers(len(values), size=3))
            forms = [a - (b - c), -(a + -0.5) * least(abs(b), 1), a / (2 + abs(b) * 3), where((a < b) | (b < c), c, -a)]
            forms += [
                where(((a < 0) | (b < 0)) & (c <= a), b, c),
                (a < b) - (b < c) * 2.5,
                most(a, b) / 3 / (1 + (a < c)),
            ]
            value = forms[rng.integers(len(forms))]
            values.append(named(rng.choice(["y", "min", "u", "Self", "2 x"]), value) if rng.random() < 0.2 else value)
        tick.keep("first", second)
        tick.keep("second", where(tick.r[0] < tick.y[0], first, tick.y[0]))
        return [sum(values[2:]) / 100]


@pytest.mark.parametrize("seed", range(3))
def test_random_formulas_keep_their_meaning(seed, tmp_path):
    law = RandomFormula(seed, dt=1.0, limits=(-5, 5))
    assert_same_commands(law, exported(law, tmp_path), size=2)


def test_what_it_cannot_hold_is_refused_by_name_and_an_edit_is_kept(tmp_path):
    file = tmp_path / "law.script"
    with pytest.raises(fz.FuzzyctlError, match="Python cannot take Mamdani inference other than"):
        fz.save(with_a_gap(fz.Mamdani, defuzzifier="bisector"), file)
    with pytest.raises(fz.FuzzyctlError, match="only C can be written in float"):
        fz.save(PID(1, dt=1), file, precision="float")
    for gain in (1, 2):
        fz.save(PID(gain, dt=1), file)
    file.write_text(edited := file.read_text() + "print('mine')\n")
    with pytest.raises(fz.FuzzyctlError, match="has been edited"):
        fz.save(PID(3, dt=1), file)
    assert file.read_text() == edited

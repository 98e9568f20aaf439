"""Exported Structured Text, MATLAB and Python give the controller's commands."""

import ast
import math
import re
import runpy
import shutil
import subprocess
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import test_measured_export as measured
from conftest import ROOT, program
from dialects import Octave, closed_loop_difference, exported, original, structured_text
from firmware import random_rules
from samples import FIXTURES, SERVO, controllers
from structured_text import FunctionBlock, PLCError
from test_channels import LOOPS

import fuzzyctl as fz
from fuzzyctl.controllers import PID, Feedforward, Filtered, MultiPID
from fuzzyctl.formula import apply, clip, least, most, named, where
from fuzzyctl.fuzzy import gaussmf, trimf
from fuzzyctl.loop import Law, Relay, lowpass, notch
from fuzzyctl.plants import HDDServo

pytestmark = pytest.mark.filterwarnings("ignore::fuzzyctl.errors.FuzzyctlWarning")

SUFFIXES = ("st", "m", "py")
each_language = pytest.mark.parametrize("suffix", SUFFIXES)


@pytest.fixture(scope="module")
def octave():
    running = Octave(program("octave-cli"))
    yield running
    running.close()


@pytest.fixture
def export(suffix, tmp_path, request):
    """From a controller to its code, in the test's language."""
    octave = request.getfixturevalue("octave") if suffix == "m" else None
    return lambda law, **options: exported(law, tmp_path / f"law.{suffix}", octave, **options)


def cases(names, quick):
    """Each name in each language. blark takes seconds for a file, so only the `quick` ones go to it in every run."""
    return [
        pytest.param(name, suffix, marks=[pytest.mark.slow] if suffix == "st" and name not in quick else [])
        for name in names
        for suffix in SUFFIXES
    ]


def assert_same_commands(law, code, size, tolerance=1e-12):
    """In automatic, in manual, at a failed sensor, and in manual at a failed sensor. Returns the statuses."""
    rng = np.random.default_rng(0)
    channels = law.named_channels
    reference = original(law)
    ours = code.start()
    theirs = reference.start()
    statuses = set()
    for k in range(120):
        r = size * np.sin(k // 15 + np.arange(len(channels.tracked)))
        y = size * rng.normal(size=len(channels.outputs)) / (1 + k % 15)
        y[-1] = {20: np.inf, 50: np.nan, 51: np.nan, 52: -np.inf, 85: np.nan}.get(k, y[-1])
        w = size * rng.normal(size=len(law.measured))
        manual = rng.uniform(-4, 4, law.n_commands).tolist() if 30 <= k < 36 or 80 <= k < 90 else None
        ours, found, status = code.sample(ours, r.tolist(), y.tolist(), w.tolist(), manual)
        theirs, expected, expected_status = reference.sample(theirs, r.tolist(), y.tolist(), w.tolist(), manual)
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=tolerance, err_msg=f"sample {k}")
        assert status == expected_status, f"sample {k}"
        statuses.add(status)
    return statuses


def with_a_gap(kind=fz.Sugeno, **settings):
    """No rule fires at a small error."""
    e = fz.Variable("e", (-50, 50), {"low": trimf(-90, -50, -8), "high": trimf(8, 50, 90)})
    u = fz.Variable.triangles("u*/", (-3, 1), ["low", "high"]) if kind is fz.Mamdani else fz.Variable("u*/", (-3, 1))
    ends = ("is low", "is high") if kind is fz.Mamdani else ("= 0.02*e", "= 1")
    rules = [f'if e is {term} then "u*/" {end}' for term, end in zip(e.terms, ends, strict=True)]
    return fz.FuzzyController(kind([e], [u], rules, **settings), ki=1.0, **SERVO)


def gaussian():
    e = fz.Variable("e", (-50, 50), {"low": gaussmf(0.5, -9), "high": gaussmf(3, 9)})
    rules = ["if e is low then u = 0.02*e", "if e is high then u = 1"]
    return fz.FuzzyController(fz.Sugeno([e], [fz.Variable("u", (-3, 3))], rules), **SERVO)


LAWS = {
    "pid that holds": lambda: PID(0.01, 5.0, 1e-5, 1e-3, rate_limits=(-900, 900), safe_command="hold", **SERVO),
    "pid that wraps": lambda: PID(0.01, 5.0, wrap=360, safe_command=0.5, **SERVO),
    "pid without limits": lambda: PID(0.01, 5.0, dt=0.001),
    "relay": lambda: PID(0.05, dt=1.0, limits=(-3, 3), relays=[Relay((-3, 3), cycle_time=5.0, min_on_time=2.0)]),
    "rules": lambda: random_rules(0, 3, integral=True),
    "filtered rules": lambda: fz.load(FIXTURES / "v2" / "filtered.json"),
    "mamdani table": lambda: controllers()["pd_flc"],
    "rules with a gap": with_a_gap,
    "gaussian rules": gaussian,
    "ptos": lambda: controllers()["ptos"],
    "lti": lambda: controllers()["lti"],
    "mimo": lambda: LOOPS["rules"]()[1],
    "one command of two outputs": lambda: LOOPS["cascade"]()[1],
}


@pytest.mark.parametrize(("name", "suffix"), cases(LAWS, ["rules with a gap"]))
def test_its_code_equals_the_controller(name, export):
    law = LAWS[name]()
    code = export(law, tunable=name == "rules")
    statuses = assert_same_commands(law, code, size=40 if law.named_channels.is_single else 1)
    assert statuses == ({0, 1, 2} if name == "rules with a gap" else {0, 2})


def everything():
    """Two channels, one of which wraps, with rate limits, filters, gain scheduling and feedforward."""
    loop = measured.mimo()
    law = loop.law.replace(wrap=(0.0, 1.5), reference=[lowpass(2.0)])
    return loop.plant.replace(wrap=(0.0, 1.5)), law, loop.r, {"disturbance": loop.disturbances, "noise": 0.01}


def servo():
    return HDDServo(), fz.load(FIXTURES / "v2" / "distilled.json"), np.repeat([400.0, -3.0], 30), {}


@pytest.mark.parametrize(("name", "suffix"), cases(["everything", "servo"], ["everything"]))
def test_in_closed_loop_it_gives_the_commands_of_simulate(name, export):
    plant, law, r, options = {"everything": everything, "servo": servo}[name]()
    assert closed_loop_difference(plant, law, export(law), r, **options) < 1e-9


def test_the_closed_loop_tells_another_controller_apart(tmp_path):
    plant, law, r, _ = servo()
    for other in (law.replace(kp=1e-9), law.replace(safe_command=1e-6)):
        assert closed_loop_difference(plant, law, exported(other, tmp_path / "law.py"), r) > 1e-8
    code = exported(law, tmp_path / "law.py")
    without_manual = code._replace(sample=lambda *arguments: code.sample(*arguments[:-1], None))
    assert closed_loop_difference(plant, law, without_manual, r) > 1e-8


@dataclass(frozen=True)
class RandomFormula(Law):
    """Its states swap places, and they and its values have awkward names."""

    seed: int = 0

    def equations(self, tick):
        rng = np.random.default_rng(self.seed)
        first = tick.recall("hand_over")
        second = tick.recall("Hand over")
        values = [tick.r[0], tick.y[0], first, second, tick.recall("status")]
        names = ["y", "min", "u", "Self", "2 x", "end", "lambda", "law", "END_IF", "state_mode", "next_u", "x" * 200]
        for _ in range(40):
            a, b, c = (values[i] for i in rng.integers(len(values), size=3))
            forms = [a - (b - c), -(a + -0.5) * least(abs(b), 1), a / (2 + abs(b) * 3), where((a < b) | (b < c), c, -a)]
            forms += [
                where(((a < 0) | (b < 0)) & (c <= a), b, c),
                (a < b) - (b < c) * 2.5,
                most(a, b) / 3 / (1 + (a < c)),
                a <= b,
            ]
            value = forms[rng.integers(len(forms))]
            values.append(named(rng.choice(names), value) if rng.random() < 0.4 else value)
        tick.keep("hand_over", second)
        tick.keep("Hand over", where(tick.r[0] < tick.y[0], first, tick.y[0]))
        tick.keep("status", first < second)
        return [sum(values[2:]) / 100]


@pytest.mark.parametrize(("seed", "suffix"), cases(range(3), []))
def test_random_formulas_keep_their_meaning(seed, export):
    law = RandomFormula(seed, dt=1.0, limits=(-5, 5))
    assert_same_commands(law, export(law), size=2)


@dataclass(frozen=True)
class Functions(Law):
    """Each function is also computed outside its domain, in a branch that is not taken. A root at y = -3.5 is taken."""

    def equations(self, tick):
        y = clip(tick.y[0], -8.0, 8.0)
        whole = apply("floor", y)
        terms = [
            where(y > 0, apply("log", y) + y**1.5, apply("sinh", y) - apply("cosh", y)),
            where(abs(y) < 1, apply("asin", y) * apply("acos", y), apply("atan2", y, whole)),
            where(abs(whole) > 0, y / whole + whole**-1.0, apply("tan", y)),
            1 / (1 + apply("exp", 900 * y)) + apply("tanh", 500 * y) + apply("copysign", 2.0, y),
            apply("sin", y) + apply("cos", y) * apply("atan", y),
            least(apply("sqrt", abs(y + 3.5) - 1e-9), 1.0),
        ]
        return [sum(named("term", term) for term in terms) / 100]


@each_language
def test_functions_raise_no_error_and_an_undefined_command_is_never_sent(export):
    law = Functions(dt=1.0, limits=(-5, 5), safe_command=0.25)
    code = export(law)
    reference = original(law)
    for y in (-3.5, -2.5, -1.0, -0.4, 0.0, 0.3, 1.0, 7.2):
        _, found, status = code.sample(code.start(), [0.0], [y], [], None)
        assert found == pytest.approx(reference.sample(reference.start(), [0.0], [y], [], None)[1], abs=1e-14)
        assert (status, found == [0.25]) == ((4, True) if y < -3 else (0, False))
    assert code.sample(code.start(), [0.0], [-3.5], [], [9.0])[1] == [5.0]


@dataclass(frozen=True)
class Keywords(Law):
    time: float = 0.5
    end: float = 0.25
    End: float = 2.0
    step_: float = 3.0

    adjustable = ("time", "end", "End", "step_")

    def constants(self):
        return {"TIME": self.time, "IF": self.end, "MANUAL": self.End, "STEP": self.step_, "LAW": 0.3, "DT": 0.7}

    def equations(self, tick):
        factors = zip(vars(tick.k).values(), tick.w.values(), strict=False)
        return [sum(factor * signal for factor, signal in factors) + tick.r[0] - tick.y[0]]


NAMES = ["lambda", "Lambda", "min", '*) (* {x} // \'\n%{ """ \\', "温度", "w" * 300]


@each_language
def test_names_stay_valid_identifiers(export, suffix, tmp_path):
    law = Keywords(dt=1.0, measured=NAMES)
    assert_same_commands(law, export(law, tunable=True), size=1)
    text = (tmp_path / f"law.{suffix}").read_text(encoding="utf-8")
    assert "温度" in text
    if suffix == "m":
        assert max(map(len, re.findall(r"\w+", re.sub("%.*", "", text)))) <= 63
    if suffix == "st":
        assert not re.findall(r"(?im)^\s*(?:r|s|dt|time|step|if|min) :", text)


@each_language
def test_the_rules_are_in_comments_as_inert_text(suffix, tmp_path):
    name = "a *) (* b\nexit()"
    system = random_rules(0).system.replace(name=name)
    inputs = {"output_names": (name, "b"), "input_names": (name, "d")}
    for law in (
        random_rules(0).replace(system=system),
        MultiPID(((name,), ("b",)), [PID(1, dt=1)] * 2, dt=1, **inputs),
    ):
        fz.save(law, file := tmp_path / f"law.{suffix}")
        text = file.read_text(encoding="utf-8")
        code = re.sub({"st": r"(?s)\(\*((?!\(\*).)*?\*\)", "m": "%.*", "py": "#.*"}[suffix], "", text)
        assert "exit()" in text and "exit()" not in code and "(*" not in code
        assert not law.fuzzy_system or str(law.fuzzy_system).splitlines()[-1] in text


def test_a_function_block_in_real_with_its_gains_and_a_sensor_that_failed(tmp_path):
    law = PID(0.01, 5.0, safe_command=0.5, **SERVO)
    found = fz.save(law, file := tmp_path / "time.st", precision="float", span=(-100, 100))
    assert 0 < found.difference < 1e-5 and "LREAL" not in file.read_text()
    assert_same_commands(law, structured_text(file, "REAL"), size=40, tolerance=2e-6)

    block = FunctionBlock(file.read_text(), "REAL")
    assert block.name == "time2" and block.memory["kp"] == np.float32(0.01)
    for inputs, u, status in [
        ({"setpoint": 1.0, "kp": 2.0, "ki": 0.0}, 2.0, 0),
        ({"u_max": 1.5}, 1.5, 0),
        ({"sensor_failed": True}, 0.5, 2),
        ({"manual": True, "u_manual": -1.0}, -1.0, 2),
        ({"manual": False, "sensor_failed": False, "u_min": 2.0}, 1.5, 4),
    ]:
        block(**inputs)
        assert (block.memory["u"], block.memory["status"]) == (u, status)


@pytest.mark.slow
def test_a_small_error_still_moves_an_integral_in_real(tmp_path):
    code = exported(PID(0.0, 1e-3, bias=50.0, dt=1e-3, limits=(0, 100)), tmp_path / "law.st", precision="float")
    state = code.sample(code.start(), [3e7], [0.0], [], None)[0]
    for _ in range(1000):  # Each adds a quarter of the integral's last bit.
        state, u, _ = code.sample(state, [0.5], [0.0], [], None)
    assert u[0] - 80 == pytest.approx(5e-4, rel=0.05)


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("x := SEL(x = 0.0, 1.0 / x, 0.0);", "stops the PLC"),
        ("x := x + 1;", "is integer, not real"),
        ("x := FLOOR(x);", "no standard function"),
        ("x := t;", "before it is set"),
        ("v := 1.0;", "not declared"),
    ],
)
def test_the_interpreter_is_as_strict_as_a_plc(statement, fault):
    text = f"FUNCTION_BLOCK b VAR x : LREAL; END_VAR VAR_TEMP t : LREAL; END_VAR {statement} END_FUNCTION_BLOCK"
    with pytest.raises(PLCError, match=fault):
        FunctionBlock(text)()


def test_the_calls_of_a_matlab_function(octave, tmp_path):
    fz.save(PID(2.0, 1.0, dt=0.5), file := tmp_path / "heater.m", tunable=True)
    octave.enter(file)
    place = re.search(r"state\((\d+)\) is kp,", file.read_text())[1]
    calls = (
        f"[a, state] = heater(1, 0, []); [b, state] = heater(1, 0, state); state({place}) = 4; c = heater(1, 0, state)"
    )
    assert octave.numbers(calls, "[a, b, c]") == [2.5, 3.0, 5.5]
    assert "y must have 1 element" in octave.ask("heater(1, [0, 0], [])")
    file.write_text(file.read_text().replace("~= 1", "!= 1"))
    with pytest.raises(AssertionError, match="language extension"):
        octave.enter(file)


def supplied():
    return Filtered(PID(0.01, 20.0, bias=0.5, dt=1e-3, limits=(0, 1)), feedforward=[Feedforward("vin", -0.02, 24.0)])


def test_the_manuals_example_runs_in_octave(octave, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    section = (ROOT / "docs" / "firmware.md").read_text("utf-8").partition("## Other languages")[2]
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", section, flags=re.M | re.S)
    exec(next(code for language, code in blocks if language == "python"), {})
    Path("example.m").write_text(dict(blocks)["matlab"])
    octave.enter(tmp_path / "heater.m")
    assert octave.numbers("example", "[u, status]") == [35, 0]


def test_the_calls_of_a_python_class(tmp_path):
    law = supplied()
    fz.save(law, file := tmp_path / "buck.py", tunable=True)
    imports = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert list(map(ast.unparse, imports)) == ["import math"]
    code = runpy.run_path(file)["Controller"](u=0.3)
    running = law.start(u=0.3)
    for y in (12.0, 11.0):
        assert code.step(12.0, y, vin=20.0) == pytest.approx(running.step(12.0, y, vin=20.0), abs=1e-15)
    code.u_max = 0.1
    assert code.step(12.0, 11.0, vin=20.0) == 0.1 and code.status == 0

    fz.save(LAWS["mimo"](), file)
    code = runpy.run_path(file)["Controller"]()
    given = [99.0, 0.0]
    assert code.follow([0, 0], np.zeros(2), given)[0] < 99 and given == [99.0, 0.0]
    with pytest.raises(ValueError, match="y must have 2 numbers"):
        code.step([0, 0], [0, 0, 0])


@pytest.mark.skipif(not shutil.which("micropython"), reason="the program micropython is not installed")
@pytest.mark.parametrize("law", [servo()[1], Functions(dt=1.0), LAWS["pid that wraps"]()], ids=lambda law: type(law))
def test_it_runs_in_micropython(law, tmp_path):
    fz.save(law, tmp_path / "law.py")
    signals = [-3.5, -0.4, 0.0, math.nan, 1.0, 7.2]
    script = f"import law\nnan = law.NAN\nc = law.Controller()\nfor y in {signals}: print(c.step(2.0, y))"
    printed = subprocess.run(["micropython", "-c", script], cwd=tmp_path, capture_output=True, check=True).stdout
    running = law.start()
    assert list(map(float, printed.split())) == pytest.approx([running.step(2.0, y) for y in signals], abs=1e-12)


@dataclass(frozen=True)
class Rounding(Law):
    def equations(self, tick):
        return [apply("single", tick.y[0])]


REFUSED = [
    *(
        (f"law.{suffix}", model, [], message.format(language))
        for suffix, language in zip(SUFFIXES, ["Structured Text", "MATLAB", "Python"], strict=True)
        for model, message in [
            (lambda: with_a_gap(fz.Mamdani, defuzzifier="bisector"), "{} cannot take Mamdani inference other than"),
            (lambda: controllers()["adaptive"], "Adaptive has no {} form"),
            (lambda: with_a_gap().system, "{} is written for a controller, and these are only rules. Wrap them"),
        ]
    ),
    ("law.st", supplied, ["--precision", "fixed"], "Structured Text has no fixed point"),
    ("law.st", lambda: PID(1, dt=1, limits=(-1e39, 1e39)), ["--precision", "float"], "does not fit in a float"),
    ("law.m", supplied, ["--precision", "float"], "only C can be written in float or fixed point, and Structured"),
    ("law.py", supplied, ["--span", "0", "1"], "only those take a span"),
    ("my-law.m", supplied, [], "Name the file my_law.m"),
    ("end.m", supplied, [], "Name the file end2.m"),
    ("choose.m", supplied, [], "Name the file choose2.m"),
]


@pytest.mark.parametrize(("name", "model", "options", "message"), REFUSED)
def test_what_it_cannot_hold_is_refused_by_name(name, model, options, message, cli):
    fz.save(model(), "law.json")
    status, _, error = cli("export", "law.json", name, *options)
    assert status == 2 and message in error
    assert [file.name for file in Path().iterdir()] == ["law.json"]


def test_an_operation_that_only_c_has_is_refused(tmp_path):
    with pytest.raises(fz.FuzzyctlError, match="Python cannot take the operation 'single'"):
        fz.save(Rounding(dt=1.0), tmp_path / "law.py")


@each_language
def test_an_export_replaces_only_an_unedited_one(suffix, cli):
    file = Path(f"law.{suffix}")
    for gain in (1.25, 2.75):
        fz.save(PID(gain, dt=1), "law.json")
        assert cli("export", "law.json", file.name)[0] == 0 and str(gain) in file.read_text()
    assert {own.name for own in Path().iterdir()} == {"law.json", file.name}
    for mine in (file.read_text().replace("2.75", "3.0"), "my own program\n"):
        file.write_text(mine)
        assert cli("export", "law.json", file.name)[0] == 2 and file.read_text() == mine


LEFT_OUT = {
    "bias": (
        lambda: random_rules(0).replace(bias=0.4, kr=0.01),
        "the bias (bias = 0.4); the feedforward from the reference (kr = 0.01); the limits (limits = [-3, 3]); "
        "the safe command; the sample time (0.00025 s).",
    ),
    "filters": (
        lambda: Filtered(random_rules(0, integral=True), [notch(900.0)], feedforward=[Feedforward("vin", 1.0)]),
        "the feedforward from vin; the filters on the command; the integral, with its anti-windup;",
    ),
    "scaling": (lambda: controllers()["pd_flc"], "the scaling gains (ke = 0.0018, kde = 0.012, ku = 15.7);"),
    "mimo": (lambda: LAWS["mimo"]().replace(bias=(0, 2), wrap=(0, 360)), "the bias (bias = [0, 2]);"),
    "plant": (lambda: fz.load(FIXTURES / "v1" / "narx.json"), "Left out: its states"),
}


@pytest.mark.parametrize("name", LEFT_OUT)
def test_rules_only_says_what_it_leaves_out(name, cli):
    model, words = LEFT_OUT[name]
    fz.save(model(), "model.json")
    warnings.simplefilter("always", fz.errors.ExportWarning)
    status, _, warning = cli("export", "model.json", "rules.json", "--rules-only")
    assert status == 0 and words in warning and ("the bias" in warning) == ("the bias" in words)
    assert cli("export", "rules.json", "same.json", "--rules-only") == (0, "Wrote same.json\n", "")

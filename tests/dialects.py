"""Exported Structured Text, MATLAB and Python behind one pure function of a sample, and that function in a loop."""

import math
import re
import runpy
import subprocess
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from structured_text import FunctionBlock

import fuzzyctl as fz
from fuzzyctl.errors import FuzzyctlWarning
from fuzzyctl.loop import Controller


class Code(NamedTuple):
    """`sample(state, r, y, w, manual)` gives (state, u, status). All are lists, and `manual` is None in automatic.

    `start()` gives the first state, and `start(u)` one that takes over from some commands.
    """

    start: Callable
    sample: Callable


def _plain(values):
    return values[0] if len(values) == 1 else list(values)


def _listed(values):
    return np.ravel(values).tolist()


def original(law):
    """The controller itself, by `start`."""

    def parts(running):
        return [running.state, running.safe, running.relay_states.reshape(-1)]

    running = law.start()
    arrays = parts(running)
    ends = np.cumsum([len(array) for array in arrays])

    def sample(state, r, y, w, manual):
        for array, values in zip(arrays, np.split(state, ends), strict=False):
            array[:] = values
        measured = dict(zip(law.measured, w, strict=True))
        with warnings.catch_warnings(action="ignore", category=FuzzyctlWarning):
            u = running.step(r, y, **measured) if manual is None else running.follow(r, y, manual, **measured)
        return np.concatenate(arrays).tolist(), _listed(u), int(running.status)

    return Code(lambda u=None: np.concatenate(parts(law.start(u))).tolist(), sample)


def python(file):
    kind = runpy.run_path(file)["Controller"]
    controller = kind()
    names = list(vars(controller))

    def sample(state, r, y, w, manual):
        vars(controller).update(zip(names, state, strict=True))
        signals = _plain(r), _plain(y)
        u = controller.step(*signals, *w) if manual is None else controller.follow(*signals, _plain(manual), *w)
        return [getattr(controller, name) for name in names], _listed(u), controller.status

    return Code(lambda u=None: list(vars(kind(u and _plain(u))).values()), sample)


def structured_text(file, real="LREAL"):
    """Its state ends with the inputs of a take-over."""
    block = FunctionBlock(file.read_text(encoding="utf-8"), real)
    names = [name for name, section in block.sections.items() if section == "state"]
    inputs = list(block.sections)
    measured = inputs[inputs.index("measurement") + 1 : inputs.index("sensor_failed")]

    first = [block.memory[name] for name in names]
    n_commands = np.size(block.memory["u"])

    def sample(state, r, y, w, manual):
        block.memory.update((name, type(kind)(own)) for name, kind, own in zip(names, first, state, strict=False))
        take_over, *u_start = state[len(names) :]
        given = {"setpoint": _plain(r), "measurement": _plain(y), **dict(zip(measured, w, strict=True))}
        block(**given, manual=manual is not None, take_over=bool(take_over), u_manual=_plain(manual or u_start))
        following = [*(block.memory[name] for name in names), take_over, *u_start]
        return following, _listed(block.memory["u"]), block.memory["status"]

    return Code(lambda u=None: [*first, u is not None, *(u or [0.0] * n_commands)], sample)


class Octave:
    """One process, which is asked a line at a time. Any syntax that MATLAB lacks is an error."""

    def __init__(self, program):
        command = [program, "--quiet", "--norc", "--no-history", "--no-line-editing"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._process = subprocess.Popen(command, **pipes, text=True, bufsize=1)

    def close(self):
        self._process.communicate("exit\n")

    def ask(self, statements):
        """What they print."""
        self._process.stdin.write(
            f"try, {statements}; catch fault, disp(fault.message); end; disp('@'); fflush(stdout);\n"
        )
        return "".join(takewhile(lambda line: line != "@\n", self._process.stdout))

    def numbers(self, statements, result):
        printed = self.ask(f"{statements}; assert(isreal({result})); printf('%.17g\\n', {result})")
        try:
            return [float(word) for word in printed.split()]
        except ValueError:
            raise AssertionError(printed) from None

    def enter(self, file):
        """Go to a function's folder, and parse it."""
        self.ask(f"cd('{file.parent}'); clear functions")
        strictly = "warning('error', 'Octave:language-extension')"
        found = self.ask(f"{strictly}; nargin('{file.stem}')")
        self.ask("warning('off', 'Octave:language-extension')")
        assert not found, found


def matlab(file, octave):
    octave.enter(file)
    size = int(re.search(r"zeros\((\d+), 1\)", file.read_text(encoding="utf-8"))[1])

    def column(values):
        return f"[{';'.join(repr(float(value)) for value in values)}]"

    def sample(state, r, y, w, manual):
        arguments = [*map(column, (r, y, *zip(w), state)), *(["true", column(manual)] if manual else [])]
        found = octave.numbers(f"[u, x, status] = {file.stem}({', '.join(arguments)})", "[x; u; status]")
        return found[:size], found[size:-1], found[-1]

    return Code(lambda u=None: ([-1.0, *u] + [0.0] * size)[:size] if u else [0.0] * size, sample)


def exported(law, file, octave=None, **options):
    """The code of a controller, in the language of the file's suffix."""
    fz.save(law, file, **options)
    if file.suffix == ".st":
        return structured_text(file, "REAL" if options.get("precision") == "float" else "LREAL")
    return matlab(file, octave) if file.suffix == ".m" else python(file)


@dataclass(frozen=True, kw_only=True, eq=False)
class InLoop(Controller):
    """Some code as a controller for `fz.simulate`, with the channels of `law`.

    It sends `command` at the `manual` samples, and at the `failed` ones its last sensor gives NaN.
    """

    law: Controller
    code: Code
    manual: tuple = ()
    failed: tuple = ()
    command: tuple = ()

    @classmethod
    def of(cls, law, code, **spells):
        return cls(law=law, code=code, dt=law.dt, limits=law.limits, measured=law.measured, **spells)

    n_measurements = property(lambda self: self.law.n_measurements)
    n_commands = property(lambda self: self.law.n_commands)
    named_channels = property(lambda self: self.law.named_channels)
    n_states = property(lambda self: 1 + len(self.code.start()))
    starts_anywhere = property(lambda self: self.law.starts_anywhere)

    def placed(self, plant):
        """The code has its own limits, wrap and relays."""
        return self

    def initial_state(self):
        return np.array([0.0, *self.code.start()])

    def taking_over(self, commands):
        return np.array([0.0, *self.code.start(commands.tolist())])

    def step(self, x, r, y, **measured):
        k = x[0]
        sensors = [*y.tolist(), *(float(measured[name]) for name in self.measured)]
        sensors[-1] = math.nan if k in self.failed else sensors[-1]
        manual = list(self.command) if k in self.manual else None
        state, u, _ = self.code.sample(x[1:].tolist(), r.tolist(), sensors[: len(y)], sensors[len(y) :], manual)
        return [k + 1, *state], u


def closed_loop_difference(plant, law, code, r, **options):
    """The largest difference of some code's commands in `fz.simulate` from those of the controller itself.

    One run is in automatic. In another, manual, a failed sensor and both at once each last for three samples.
    """
    expected = fz.simulate(plant, law, r, **options).u
    differences = [fz.simulate(plant, InLoop.of(law, code), r, **options).u - expected]
    fifth = len(expected) // 5
    spells = {
        "manual": (*range(fifth, fifth + 3), *range(3 * fifth, 3 * fifth + 3)),
        "failed": (*range(2 * fifth, 2 * fifth + 3), *range(3 * fifth, 3 * fifth + 3)),
        "command": tuple(np.ravel(expected.mean(axis=0)).tolist()),
    }
    ours, theirs = (fz.simulate(plant, InLoop.of(law, own, **spells), r, **options).u for own in (code, original(law)))
    return float(np.abs([*differences, ours - theirs]).max())

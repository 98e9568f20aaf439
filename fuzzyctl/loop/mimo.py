"""Laws for several sensors and actuators."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fuzzyctl._checks import assign, choice, finite_array
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Number, Value, clip, most, named, total
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop.channels import Channels, as_names
from fuzzyctl.loop.fuzzy_controller import integral
from fuzzyctl.loop.law import Constants, Inner, Law, as_inner
from fuzzyctl.loop.tick import Tick

LARGEST_ERROR = "largest_error"


def _one_for_each(name: str, given: Sequence[float], names: Sequence[str]) -> tuple[float, ...]:
    values = tuple(finite_array(name, given).ravel().tolist()) or (0.0,) * len(names)
    if len(values) != len(names):
        raise FuzzyctlError(f"{name} needs one number for each of {', '.join(names)}, not {given!r}.")
    return values


@dataclass(frozen=True, kw_only=True)
class MultiLaw(Law):
    """A law with named channels. `tick.limits_of(i)` gives the limits of its command i.

    Parameters
    ----------
    output_names, input_names : as the plant's
    track : the outputs that have a reference; by default all
    bias, origin : each command and each output at the operating point; 0 by default
    """

    output_names: tuple[str, ...]
    input_names: tuple[str, ...]
    track: tuple[str, ...] = ()
    bias: tuple[float, ...] = ()
    origin: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        assign(self, **{name: as_names(getattr(self, name)) for name in ("output_names", "input_names", "track")})
        super().__post_init__()
        if not (self.output_names and self.input_names) or self.named_channels.is_single:
            raise FuzzyctlError(f"a {type(self).__name__} needs the names of more than one output or input.")
        assign(
            self,
            track=self.named_channels.track,
            bias=_one_for_each("bias", self.bias, self.input_names),
            origin=_one_for_each("origin", self.origin, self.output_names),
        )

    @property
    def n_measurements(self) -> int:
        return len(self.output_names)

    @property
    def n_commands(self) -> int:
        return len(self.input_names)

    @property
    def named_channels(self) -> Channels:
        channels = Channels.of(self.n_measurements, self.n_commands, self.output_names, self.input_names)
        return channels.tracking(self.track)

    def rest_command(self) -> Array:
        return np.array(self.bias)

    def constants(self) -> Constants:
        biases = {f"BIAS{j}": value for j, value in enumerate(self.bias)}
        return biases | {f"ORIGIN{i}": value for i, value in enumerate(self.origin)}

    def targets(self, tick: Tick) -> list[Number]:
        """For each output, its reference, or its origin if it has none."""
        references = dict(zip(self.named_channels.tracked, tick.r, strict=True))
        return [references.get(i, getattr(tick.k, f"ORIGIN{i}")) for i in range(self.n_measurements)]


def rule_inputs(channels: Channels) -> dict[str, list[str]]:
    """The signals that rules may read, by their kind."""
    kinds = {"e": channels.outputs, "de": channels.outputs, "u_prev": channels.inputs, "dr": channels.track}
    found = {kind: [f"{kind}_{name}" for name in names] for kind, names in kinds.items()}
    return {**found, LARGEST_ERROR: [LARGEST_ERROR]}


def rule_outputs(channels: Channels) -> dict[str, list[str]]:
    """What rules may conclude, by its kind."""
    return {kind: [f"{kind}_{name}" for name in channels.inputs] for kind in ("u", "du")}


@dataclass(frozen=True)
class MultiFuzzyController(MultiLaw):
    """A fuzzy system in a loop with several channels. The names of its variables say how it is wired.

    For an output X and an input U of the plant, the system may read

    - e_X: the reference less X, or the origin less X if it has none; de_X: how far X fell over the last sample;
    - dr_X: how far its reference rose; largest_error: the size of the largest e among the tracked outputs;
    - u_prev_U: the last command, less its bias, feedforward and sum;

    and may give u_U and du_U. Each command is its bias, plus kr (r - origin), plus the running sum of du_U, plus u_U.
    Against windup, a sum does not grow past where its command reaches a limit.

    Parameters
    ----------
    kr : a row for each command, with a gain for each reference; 0 by default
    """

    system: FuzzySystem
    kr: tuple[tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.system, FuzzySystem):
            raise FuzzyctlError(f"a MultiFuzzyController needs a Mamdani or Sugeno system, not {self.system!r}.")
        for variables, offered in ((self.system.inputs, rule_inputs), (self.system.outputs, rule_outputs)):
            names = [name for group in offered(self.named_channels).values() for name in group]
            for variable in variables:
                choice("variable of the rules,", variable.name, names)
        shape, kr = (self.n_commands, len(self.track)), finite_array("kr", self.kr)
        if kr.size and kr.shape != shape:
            raise FuzzyctlError(f"kr needs {shape[0]} row(s) of {shape[1]}: by [input][tracked output].")
        assign(self, kr=tuple(map(tuple, (kr if kr.size else np.zeros(shape)).tolist())))

    @property
    def integrates(self) -> bool:
        return any(variable.name in rule_outputs(self.named_channels)["du"] for variable in self.system.outputs)

    @cached_property
    def inner(self) -> Inner:
        return as_inner(self.system)

    def constants(self) -> Constants:
        gains = {f"KR{j}_{i}": gain for j, row in enumerate(self.kr) for i, gain in enumerate(row)}
        return {**super().constants(), **gains}

    def _signals(self, tick: Tick) -> dict[str, Value]:
        tracked, y = self.named_channels.tracked, tick.y
        errors = [named("e", target - output) for target, output in zip(self.targets(tick), y, strict=True)]
        references = zip(tracked, tick.r, strict=True)
        values = {
            "e": errors,
            "de": [named("de", tick.recall(f"y{i}", start=now) - tick.keep(f"y{i}", now)) for i, now in enumerate(y)],
            "u_prev": [tick.recall(f"u_prev{j}") for j in range(self.n_commands)],
            "dr": [named("dr", tick.keep(f"r{i}", r) - tick.recall(f"r{i}", start=y[i])) for i, r in references],
            LARGEST_ERROR: [most(*(abs(errors[i]) for i in tracked))],
        }
        kinds = rule_inputs(self.named_channels).items()
        return {name: value for kind, names in kinds for name, value in zip(names, values[kind], strict=True)}

    def equations(self, tick: Tick) -> list[Value]:
        k, signals, concluded = vars(tick.k), self._signals(tick), rule_outputs(self.named_channels)
        answers = tick.consult([signals[variable.name] for variable in self.system.inputs])
        rules = {variable.name: answer for variable, answer in zip(self.system.outputs, answers, strict=True)}
        moved = [r - k[f"ORIGIN{i}"] for i, r in zip(self.named_channels.tracked, tick.r, strict=True)]
        commands = []
        for j, (direct, change) in enumerate(zip(concluded["u"], concluded["du"], strict=True)):
            base = named("base", k[f"BIAS{j}"] + total(k[f"KR{j}_{i}"] * move for i, move in enumerate(moved)))
            rest = base + rules.get(direct, 0.0)
            turned = total(k[f"KR{j}_{i}"] * tick.turned[place] for i, place in enumerate(self.named_channels.tracked))
            summed = integral(tick.part(f"u{j}", (), (), tick.limits_of(j)), rules.get(change, 0.0) - turned, rest)
            commands.append(named("wanted", rest + summed))
            tick.keep(f"u_prev{j}", clip(commands[j], *tick.limits_of(j)) - base - summed)
        return commands

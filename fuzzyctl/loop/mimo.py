"""MIMO laws, and the names by which rules are wired to the channels of a loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from types import SimpleNamespace

import numpy as np

from fuzzyctl._checks import assign, choice, finite_array, non_negative
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Number, Value, as_value, most, named, total
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop.channels import Channels, as_names
from fuzzyctl.loop.contracts import UNLIMITED
from fuzzyctl.loop.fuzzy_controller import SIGNALS, command, derivative_filter
from fuzzyctl.loop.law import Constants, Inner, Law, as_inner
from fuzzyctl.loop.tick import Tick

LARGEST_ERROR = "largest_error"
#: For gain scheduling, the signals that sum up all tracked outputs, by the kind of signal that they sum up.
SUMMARIES = {"e": LARGEST_ERROR, "y": "mean_output", "r": "mean_reference"}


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
        """For each output, its reference, or its origin if it has none. If it wraps, that is the nearest turn."""
        references = dict(zip(self.named_channels.tracked, tick.r, strict=True))
        return [references.get(i, getattr(tick.k, f"ORIGIN{i}") + laps) for i, laps in enumerate(tick.laps)]


def _names(channels: Channels, kinds: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """In a SISO loop a signal is named by its kind alone, and in a MIMO loop also by its channel."""
    return {kind: [kind if channels.is_single else f"{kind}_{name}" for name in own] for kind, own in kinds.items()}


def rule_inputs(channels: Channels) -> dict[str, list[str]]:
    """The names of each channel's signals, by their kind."""
    of_outputs = dict.fromkeys(("e", "de", "y"), channels.outputs)
    return _names(channels, {**of_outputs, "u_prev": channels.inputs, "dr": channels.track, "r": channels.track})


def rule_outputs(channels: Channels) -> dict[str, list[str]]:
    """The names of what rules may conclude for each input, by their kind."""
    return _names(channels, dict.fromkeys(("u", "du"), channels.inputs))


def scheduling_signal(channels: Channels, kind: str) -> str | None:
    """The name of the one signal of a kind that speaks for all tracked outputs, if there is any."""
    return _names(channels, {kind: channels.track})[kind][0] if len(channels.tracked) == 1 else SUMMARIES.get(kind)


def signal_kind(name: str) -> str:
    """The kind of a scheduling signal: "e", "de", "dr", "y" or "r"."""
    return next((kind for kind, summary in SUMMARIES.items() if name == summary), name.partition("_")[0])


def resting_value(channels: Channels, name: str, outputs: Sequence[float]) -> float:
    """The value of a signal of the kind "y" or "r", while the loop rests at some outputs."""
    names = rule_inputs(channels)
    places = dict(zip(names["y"] + names["r"], [*range(len(outputs)), *channels.tracked], strict=True))
    return (
        outputs[places[name]] if name in places else sum(outputs[i] for i in channels.tracked) / len(channels.tracked)
    )


@dataclass(frozen=True)
class MultiFuzzyController(MultiLaw):
    """A fuzzy system in a MIMO loop: a `FuzzyController` whose signals and commands are named after their channels.

    For an output X and an input U of the plant, the system may read

    - e_X: the reference less X, or the origin less X if it has none; de_X: how far X fell over the last sample;
    - y_X: the output itself; r_X: its reference; dr_X: how far that rose;
    - u_prev_U: the last command, less its bias, feedforward and sum;
    - over the tracked outputs, largest_error: the size of the largest e; and mean_output and mean_reference;
    - each of `measured`, by its name;

    and may give u_U and du_U. Each command is its bias, plus kr (r - origin), plus the running sum of du_U, plus u_U.
    For anti-windup, a sum does not grow past where its command reaches a limit.

    Parameters
    ----------
    system : a `Mamdani` or `Sugeno` system, whose variables have those names
    kr : feedforward: a row for each command, with a gain for each reference; 0 by default
    tf : the time constant of the derivative filter on each de_X, in seconds

    Examples
    --------
    >>> from fuzzyctl.fuzzy import Sugeno, Variable, linear, trapmf
    >>> error = Variable("e_level", (-1, 1), {"any": trapmf(-2, -1, 1, 2)})
    >>> pump = Variable("u_pump", (-4, 4), {"proportional": linear([4.0])})
    >>> system = Sugeno([error], [pump], ["if e_level is any then u_pump is proportional"])
    >>> names = {"output_names": ("level", "flow"), "input_names": ("pump",), "track": ("level",)}
    >>> float(MultiFuzzyController(system, dt=1.0, **names).start().step(0.5, [0.0, 0.0]))
    2.0
    """

    system: FuzzySystem
    kr: tuple[tuple[float, ...], ...] = ()
    tf: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.system, FuzzySystem):
            raise FuzzyctlError(f"a MultiFuzzyController needs a Mamdani or Sugeno system, not {self.system!r}.")
        inputs = [*chain(*rule_inputs(self.named_channels).values()), *SUMMARIES.values()]
        if taken := set(inputs) & set(self.measured):
            raise FuzzyctlError(f"{taken.pop()!r} is one of the loop's own signals; rename that disturbance.")
        inputs += self.measured
        outputs = [*chain(*rule_outputs(self.named_channels).values())]
        for variables, names in ((self.system.inputs, inputs), (self.system.outputs, outputs)):
            for variable in variables:
                choice("variable of the rules,", variable.name, names)
        shape = self.n_commands, len(self.track)
        kr = finite_array("kr", self.kr)
        if kr.size and kr.shape != shape:
            raise FuzzyctlError(f"kr needs {shape[0]} row(s) of {shape[1]}: by [input][tracked output].")
        assign(
            self, kr=tuple(map(tuple, (kr if kr.size else np.zeros(shape)).tolist())), tf=non_negative("tf", self.tf)
        )

    @property
    def integrates(self) -> bool:
        return any(variable.name in rule_outputs(self.named_channels)["du"] for variable in self.system.outputs)

    @property
    def measured_ranges(self) -> dict[str, tuple[float, float]]:
        return {variable.name: variable.range for variable in self.system.inputs if variable.name in self.measured}

    @cached_property
    def inner(self) -> Inner:
        return as_inner(self.system)

    def constants(self) -> Constants:
        gains = {f"KR{j}_{i}": gain for j, row in enumerate(self.kr) for i, gain in enumerate(row)}
        return {**super().constants(), **gains, **derivative_filter(self.tf, self.dt)}

    def _signals(self, tick: Tick, actuators: Sequence[Tick]) -> dict[str, Value]:
        """Each channel gives those of a `FuzzyController`, from its own part of the sample."""
        channels = self.named_channels
        sensors = []
        for i, (target, y) in enumerate(zip(self.targets(tick), tick.y, strict=True)):
            sensors.append(tick.part(f"y{i}", [as_value(target)], [y], UNLIMITED))
            sensors[i].k = SimpleNamespace(POLE=tick.k.POLE, SHARE=tick.k.SHARE, C=0.0, CU=0.0)
        tracked = [sensors[i] for i in channels.tracked]
        parts = {"u_prev": actuators, "dr": tracked, "r": tracked}
        signals = {
            name: SIGNALS[kind](part)
            for kind, names in rule_inputs(channels).items()
            for name, part in zip(names, parts.get(kind, sensors), strict=True)
        }
        signals[LARGEST_ERROR] = most(*(abs(SIGNALS["e"](part)) for part in tracked))
        for kind in ("y", "r"):
            signals[SUMMARIES[kind]] = total(map(SIGNALS[kind], tracked)) * (1 / len(tracked))
        return {**signals, **tick.w}

    def equations(self, tick: Tick) -> list[Value]:
        k = vars(tick.k)
        tracked = self.named_channels.tracked
        actuators = [tick.part(f"u{j}", (), (), tick.limits_of(j)) for j in range(self.n_commands)]
        signals = self._signals(tick, actuators)
        concluded = tick.consult([signals[variable.name] for variable in self.system.inputs])
        rules = {variable.name: value for variable, value in zip(self.system.outputs, concluded, strict=True)}
        names = rule_outputs(self.named_channels)
        moved = [r - k[f"ORIGIN{i}"] for i, r in zip(tracked, tick.r, strict=True)]
        commands = []
        for j, (actuator, u, du) in enumerate(zip(actuators, names["u"], names["du"], strict=True)):
            base = named("base", k[f"BIAS{j}"] + total(k[f"KR{j}_{i}"] * move for i, move in enumerate(moved)))
            turned = total(k[f"KR{j}_{i}"] * tick.turned[place] for i, place in enumerate(tracked))
            commands.append(command(actuator, base, rules.get(u, 0.0), rules.get(du, 0.0) - turned))
        return commands

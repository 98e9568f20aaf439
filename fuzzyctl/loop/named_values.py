"""A plant's numbers by name: its fields, the parameters of a system that it wraps, and inputs that are no actuators.

Variants, sweeps and disturbances all change a plant through `with_values`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Real
from typing import Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, choice, finite
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop.contracts import ACTUATOR_KEYS, HARDWARE, Plant, by_channel, limit_rows, loop_keys
from fuzzyctl.loop.hardware import settings_of
from fuzzyctl.loop.kernels import flows, output_of

P = TypeVar("P", bound=Plant)
Ranges = Mapping[str, tuple[float, float]]  #: the least and the most that each of some disturbances gets

_LIMITS = ("input_limits", "rate_limits")  # with a pair for each input


@dataclass(frozen=True, kw_only=True)
class ParametrisedPlant(Plant):
    """A plant around a system that has named parameters of its own.

    Parameters
    ----------
    params : values in place of the system's `default_params`
    """

    params: Mapping[str, float] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        known = self.default_params
        given = self.params.items()
        assign(self, params={choice("parameter", name, known): finite(name, value) for name, value in given})

    @property
    def default_params(self) -> Mapping[str, float]:
        """The system's numeric parameters, by name."""
        return {}


@dataclass(frozen=True)
class HeldInputs(Plant):
    """A view of a plant in which the `held` inputs are no actuators, and stay at their values at rest.

    The engines run the `source`, and so can move those inputs as disturbances. They keep its dead time.
    """

    source: Plant
    held: tuple[str, ...]

    fractional_delay = True

    @classmethod
    def of(cls, source: Plant, held: Iterable[str]) -> Self:
        """With the source's settings, as far as they concern the other inputs."""
        names = source.named_channels.inputs
        held = tuple(name for name in names if name in set(held))
        kept = [place for place, name in enumerate(names) if name not in held]
        if not kept:
            raise FuzzyctlError(
                f"every input ({', '.join(names)}) is named as a disturbance; leave one as the actuator."
            )
        settings = settings_of(source)
        for name in ACTUATOR_KEYS:
            if isinstance(settings[name], tuple):
                settings[name] = by_channel(source, name)[kept]
        for name in _LIMITS:
            rows = tuple(map(tuple, limit_rows(getattr(source, name), len(names))[kept].tolist()))
            settings[name] = rows if len(set(rows)) > 1 else rows[0]
        settings["u0"] = source.u0 and source.rest_input()[kept]
        settings["input_names"] = [names[place] for place in kept]
        return cls(source, held, **settings)  # type: ignore[arg-type]

    @cached_property
    def actuators(self) -> list[int]:
        """Their places among the source's inputs."""
        return [place for place, name in enumerate(self.source.named_channels.inputs) if name not in self.held]

    def _whole(self, own: ArrayLike, others: Array) -> Array:
        """Something of each of the source's inputs, from that of the actuators."""
        whole = np.array(others, dtype=np.float64)
        whole[self.actuators] = own
        return whole

    def replace(self, **changes: object) -> Self:
        """A copy with some fields of the source changed. What is given for each input is given for each actuator."""
        source = self.source
        for name in changes.keys() & _LIMITS:
            changes[name] = self._whole(cast(Array, changes[name]), limit_rows(getattr(source, name), source.n_inputs))
        for name in set(ACTUATOR_KEYS).intersection(changes, loop_keys(source)):
            changes[name] = self._whole(cast(Array, changes[name]), by_channel(source, name))
        if np.size(rest := cast(Array, changes.get("u0", ()))):
            changes["u0"] = self._whole(rest, source.rest_input())
        return self.of(source.replace(**changes), self.held)

    @property
    def n_states(self) -> int:
        return self.source.n_states

    @property
    def n_inputs(self) -> int:
        return len(self.actuators)

    @property
    def n_outputs(self) -> int:
        return self.source.n_outputs

    @property
    def is_continuous(self) -> bool:
        return flows(self.source)

    def initial_state(self) -> Array:
        return self.source.initial_state()

    def whole_state(self, given: Array) -> Array:
        return self.source.whole_state(given)

    def rest_input(self) -> Array:
        return self.source.rest_input()[self.actuators]

    def output(self, x: Array) -> Array:
        return output_of(self.source, x)

    def step(self, x: Array, u: Array) -> ArrayLike:
        return self.source.step(x, self._whole(u, self.source.rest_input()))

    def state_after(self, x: Array, u: Array, time: float) -> Array:
        return self.source.state_after(x, self._whole(u, self.source.rest_input()), time)

    def drawing(self, y: Array) -> list[Array]:
        return self.source.drawing(y)


def unheld(plant: Plant) -> Plant:
    """The plant with all its inputs."""
    return plant.source if isinstance(plant, HeldInputs) else plant


def held_inputs(plant: Plant) -> tuple[str, ...]:
    """The names of the inputs that are no actuators."""
    return plant.held if isinstance(plant, HeldInputs) else ()


def holding(plant: Plant, names: Iterable[str]) -> Plant:
    """The plant in which any input among some names is no actuator. A field of the same name comes first."""
    inputs = set(plant.named_channels.inputs).intersection(names)
    inputs = inputs and inputs - named_values(plant).keys()
    return HeldInputs.of(unheld(plant), [*held_inputs(plant), *inputs]) if inputs else plant


def is_number(value: object) -> bool:
    """A flag is none."""
    return isinstance(value, Real) and not isinstance(value, bool)


def _field_names(plant: Plant) -> list[str]:
    return [own.name for own in fields(plant) if own.init and own.name not in ("dt", "params")]


def _params(plant: Plant) -> dict[str, float]:
    """A field hides a parameter of the same name."""
    if not isinstance(plant, ParametrisedPlant):
        return {}
    hidden = {own.name for own in fields(plant)}
    return {name: value for name, value in {**plant.default_params, **plant.params}.items() if name not in hidden}


def changeable(plant: Plant) -> list[str]:
    """All that `with_values` takes, and so all in which a variant may differ."""
    source = unheld(plant)
    return [*_field_names(source), *_params(source), *held_inputs(plant)]


def value_of(plant: Plant, name: str) -> float:
    """One of the `changeable` things."""
    source = unheld(plant)
    if name in held_inputs(plant):
        return float(source.rest_input()[source.named_channels.inputs.index(name)])
    params = _params(source)
    return params[name] if name in params else getattr(source, name)


def named_values(plant: Plant) -> dict[str, float]:
    """The numbers that can change during a run: all but the settings that every plant has, such as its dead time."""
    settings = {"max_substeps", *(own.name for own in fields(Plant) if own.name not in HARDWARE)}
    settings.update(loop_keys(unheld(plant)))
    params = _params(unheld(plant))  # An FMU may have thousands.
    names = (name for name in changeable(plant) if name not in settings)
    values = {name: params[name] if name in params else value_of(plant, name) for name in names}
    return {name: float(value) for name, value in values.items() if is_number(value)}


def as_fields(plant: Plant, values: Mapping[str, object]) -> dict[str, object]:
    """The changes to the fields of a plant that give it some values."""
    params = {name: value for name, value in values.items() if name in _params(plant)}
    changes = {name: value for name, value in values.items() if name not in params}
    return changes | {"params": {**plant.params, **params}} if isinstance(plant, ParametrisedPlant) else changes


def with_values(plant: P, values: Mapping[str, float]) -> P:
    """A copy with other values for some of the `changeable` things. Its start stays as it is."""
    source = unheld(plant)
    for name in values:
        choice(f"field of {type(source).__name__},", name, changeable(plant))
    held = held_inputs(plant)
    changes = as_fields(source, {name: value for name, value in values.items() if name not in held})
    if values.keys().isdisjoint(held):
        return plant.replace(**changes)
    rest = zip(source.named_channels.inputs, source.rest_input(), strict=True)
    inputs = [values.get(name, own) if name in held else own for name, own in rest]
    return cast(P, HeldInputs.of(source.replace(u0=inputs), held).replace(**changes))


def is_same(a: object, b: object) -> bool:
    """Whether two attributes of plants are sure to be equal."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    return a is b or (isinstance(a, Real | str) and type(a) is type(b) and a == b)


def differences(plant: Plant, other: Plant) -> set[str]:
    """The attributes and parameters in which two plants may differ. One that is derived from the fields counts too."""
    own, theirs = (vars(one) | _params(one) for one in (plant, other))
    names = (own.keys() | theirs.keys()) - ({"params"} if isinstance(plant, ParametrisedPlant) else set())
    return {name for name in names if not is_same(own.get(name), theirs.get(name))}


def range_ends(ranges: Ranges) -> list[dict[str, float]]:
    """All at their least, and all at their most."""
    return [{name: ends[side] for name, ends in ranges.items()} for side in range(2)]


def derives_from(plant: Plant, ranges: Ranges) -> bool:
    """Whether a plant computes anything from some of its values when it is built, or keeps it once computed."""
    has_cache = any(isinstance(own, cached_property) for cls in type(plant).__mro__ for own in vars(cls).values())
    return has_cache or any(differences(plant, with_values(plant, ends)) - set(ranges) for ends in range_ends(ranges))


def changer(plant: P, ranges: Ranges) -> Callable[[Sequence[float]], P]:
    """`with_values` for some fields or parameters, in their order. It is quick enough to call at each sample."""
    is_built_anew = bool(ranges) and derives_from(plant, ranges)
    last = {tuple(value_of(plant, name) for name in ranges): plant}

    def changed(values: Sequence[float]) -> P:
        if (key := tuple(values)) not in last:
            named = dict(zip(ranges, key, strict=True))
            other = with_values(plant, named) if is_built_anew else copy(plant)
            if not is_built_anew:
                vars(other).update(as_fields(plant, named))
            last.clear()
            last[key] = other
        return last[key]

    return changed


def ranges_of(names: Sequence[str], columns: Array) -> dict[str, tuple[float, float]]:
    """Of some disturbances, whose values lie along the last axis."""
    return {name: (float(columns[..., i].min()), float(columns[..., i].max())) for i, name in enumerate(names)}

"""Trace a plant in plain Python once, with the fields in which its variants differ as symbols."""

import linecache
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array, is_compiled
from fuzzyctl.formula import Program, Value
from fuzzyctl.formula.tracing import Recorder, RecordingError, record
from fuzzyctl.loop._nonlinear import ODEPlant
from fuzzyctl.loop._purity import check_pure
from fuzzyctl.loop._snapshot import Snapshot
from fuzzyctl.loop.contracts import Plant
from fuzzyctl.loop.hardware import settings_of
from fuzzyctl.loop.kernels import own_kernel, plant_kernel
from fuzzyctl.loop.named_values import (
    HeldInputs,
    Ranges,
    as_fields,
    changeable,
    derives_from,
    differences,
    held_inputs,
    is_number,
    unheld,
    value_of,
)
from fuzzyctl.loop.nlsys import ControlPlant
from fuzzyctl.loop.traced_plant import TracedPlant, field_values, law_of


def with_numbers(program: Program, n_inputs: int, values: Sequence[float]) -> Program:
    """A program whose inputs after the first so many have become its last numbers."""
    shift = len(program.numbers) - n_inputs
    instructions = (
        own._replace(operation="number", position=own.position + shift)
        if own.operation == "unknown" and own.position >= n_inputs
        else own
        for own in program.instructions
    )
    return Program(tuple(instructions), program.results, (*program.numbers, *values))


def _n_read(plant: Plant) -> int:
    """How many states the plant's equations read. The last input of an ODE with a dead time is not among them."""
    return plant.n_states if isinstance(plant, ODEPlant) else int(np.size(plant.initial_state()))


def _derive_anew(twin: Plant, recorder: Recorder) -> None:
    """Let a twin whose fields are now symbols compute again what it keeps beside them."""
    for cls in type(twin).__mro__:
        for name, member in vars(cls).items():
            if isinstance(member, cached_property):
                vars(twin).pop(name, None)
    recorder.view(type(twin).__post_init__)(twin)


def _recorded(plant: Plant, name: str, symbolic: Sequence[str], derives: bool) -> TracedPlant:
    recorder = Recorder()
    twin = recorder.twin(plant)
    if isinstance(plant, ControlPlant):
        vars(twin)["system"] = recorder.twin(plant.system)
    if kernel := own_kernel(plant):
        vars(twin)["kernel"] = recorder.view(kernel)
    n_states = _n_read(plant)
    values = field_values(plant, symbolic)

    def program_of(method: Callable[[Array], ArrayLike], n_inputs: int, n_results: int) -> Program:
        def function(arguments: Array) -> ArrayLike:
            stand_ins = iter(arguments[n_inputs:])
            given = {}
            for field in symbolic:
                own = value_of(plant, field)
                given[field] = tuple(islice(stand_ins, len(own))) if isinstance(own, tuple) else next(stand_ins)
            vars(twin).update(as_fields(plant, given))
            if derives:
                _derive_anew(twin, recorder)
            return method(arguments[:n_inputs])

        return with_numbers(record(function, n_inputs + len(values), n_results), n_inputs, values)

    law = program_of(lambda xu: getattr(twin, name)(xu[:n_states], xu[n_states:]), n_states + plant.n_inputs, n_states)
    reading = program_of(lambda x: twin.output(x[: plant.n_states or None]), n_states, plant.n_outputs)
    return TracedPlant(plant, law, reading, tuple(symbolic), **settings_of(plant))  # type: ignore[arg-type]


def traced(plant: Plant, symbolic: Sequence[str] = (), changing: Ranges | None = None) -> Plant:
    """A plant in plain Python as a `TracedPlant`, if it can be; and else the plant itself.

    Tracing follows arithmetic, comparisons, `if`, tables, and common functions of `math` and numpy. The `symbolic`
    fields are traced as symbols, so that the formula holds for other values of them too. So are the fields that are
    `changing` during a run, for which a plant with a kernel is traced as well.
    """
    found = attempted(plant, symbolic, changing)
    return found if isinstance(found, Plant) else plant


def tracing_fault(plant: Plant, changing: Ranges | None = None) -> str | None:
    """The line at which tracing a plant fails, if it does."""
    error = attempted(plant, (), changing)
    return None if isinstance(error, Plant) else fault_in_words(error)


def fault_in_words(error: Exception) -> str:
    """What stopped tracing, and where."""
    cause = f"it {error}" if isinstance(error, RecordingError) else "it needs a plain number"
    # The copies that are traced belong to no module, unlike the libraries that they call.
    own = [place for place in traceback.walk_tb(error.__traceback__) if "__name__" not in place[0].f_globals]
    if not own:
        return cause
    frame, line = own[-1]
    file = frame.f_code.co_filename
    return f"at {file}, line {line}, `{linecache.getline(file, line).strip() or frame.f_code.co_name}`, {cause}"


def attempted(plant: Plant, symbolic: Sequence[str], changing: Ranges | None) -> Plant | Exception:
    """As `traced`, but with the error if tracing fails."""
    name = law_of(plant)
    if name is None or (is_compiled(plant_kernel(plant)) and not changing):
        return plant
    derives = bool(changing and derives_from(plant, changing))
    symbolic = list(dict.fromkeys([*(() if derives else symbolic), *(changing or ())]))
    check_pure(plant)
    roots = {"plant": plant}
    before = Snapshot(roots)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _recorded(plant, name, symbolic, derives)
    except Exception as error:  # Whatever the user's code does with a stand-in, the plain plant still works.
        return error
    finally:
        if any(isinstance(thing, Value) for thing in Snapshot(roots).things):
            before.restore()


def is_numeric(value: object) -> bool:
    """A number, or a tuple of them."""
    return all(map(is_number, value if isinstance(value, tuple) else [value]))


class Tracer:
    """Traces the variants of a plant. Those that differ only in the numbers in their fields share one formula.

    Any other is traced by itself, as all are if those fields go where a symbol cannot, such as into a library.
    """

    def __init__(self, plants: Sequence[Plant], disturbances: Ranges | None = None) -> None:
        held = held_inputs(plants[0])
        self._changing = {name: ends for name, ends in (disturbances or {}).items() if name not in held}
        nominal = self._nominal = unheld(plants[0])
        alike = (plant for plant in map(unheld, plants) if plant is not nominal and type(plant) is type(nominal))
        differing = {name for plant in alike for name in differences(plant, nominal)}
        self._symbolic = [name for name in changeable(nominal) if name in differing]
        self._symbolic = [name for name in self._symbolic if is_numeric(value_of(nominal, name))]

    @cached_property
    def _shared(self) -> Plant:
        return traced(self._nominal, self._symbolic, self._changing)

    def _fits(self, plant: Plant, symbolic: Sequence[str]) -> bool:
        nominal = self._nominal
        if type(plant) is not type(nominal) or _n_read(plant) != _n_read(nominal):
            return False
        pairs = ((value_of(plant, name), value_of(nominal, name)) for name in symbolic)
        are_alike = all(is_numeric(own) and np.shape(own) == np.shape(theirs) for own, theirs in pairs)
        return are_alike and differences(plant, nominal) <= set(symbolic)

    def __call__(self, plant: Plant) -> Plant:
        """One of the variants, as `traced` gives it."""
        if isinstance(plant, HeldInputs):
            source = self(plant.source)
            return plant if source is plant.source else HeldInputs.of(source, plant.held)
        shared = self._shared
        if plant is self._nominal and (isinstance(shared, TracedPlant) or not self._symbolic):
            return shared
        if not (isinstance(shared, TracedPlant) and self._fits(plant, shared.symbolic)):
            return traced(plant, changing=self._changing)
        check_pure(plant)
        own = replace(shared, source=plant, **settings_of(plant))  # type: ignore[arg-type]
        law, reading = (program._replace(numbers=tuple(own.numbers(program, {}))) for program in (own.law, own.reading))  # type: ignore[arg-type]
        return replace(own, law=law, reading=reading)

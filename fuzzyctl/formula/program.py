"""A formula as a list of instructions, each computed once."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self, TypeVar

from fuzzyctl.formula._series import SERIES
from fuzzyctl.formula.value import LIBRARY, Number, Value, apply, as_value, entry, named, pick, table_of

T = TypeVar("T")

MAX_INSTRUCTIONS = 200_000
_WORK = {"entry": 30, **dict.fromkeys(LIBRARY, 200)}  # These run lane by lane.


class Instruction(NamedTuple):
    """`operands` are places in the list. `position` counts the program's inputs, or its numbers."""

    operation: str
    operands: tuple[int, ...] = ()
    position: int = 0
    name: str = ""


def in_order(results: Iterable[Value]) -> Iterator[Value]:
    """Every value that the results depend on, once, after its operands."""
    done: set[int] = set()
    stack: list[tuple[Value | None, Iterator[Value]]] = [(None, iter(list(results)))]
    while stack:
        value, operands = stack[-1]
        for operand in operands:
            if id(operand) not in done:
                done.add(id(operand))
                if operand.operands:
                    stack.append((operand, iter(operand.operands)))
                    break
                yield operand
        else:
            stack.pop()
            if value is not None:
                yield value


def _applied(operation: str, name: str, operands: Sequence[Value]) -> Value:
    if operation == "named":
        return named(name, operands[0])
    if operation == "entry":
        return entry(table_of(name), operands[0])
    return pick(name, operands[0], operands[1:]) if operation == "pick" else apply(operation, *operands)


def again(value: Value, operands: Sequence[Value]) -> Value:
    """The same operation on other operands."""
    return _applied(value.operation, value.name, operands) if operands else value


def translated(results: Sequence[Value], rule: Callable[[Value, Sequence[T]], T]) -> dict[Value, T]:
    """What `rule` makes of each value that the results depend on, given what it made of the operands."""
    done: dict[Value, T] = {}
    for value in in_order(results):
        done[value] = rule(value, [done[operand] for operand in value.operands])
    return done


def substituted(results: Sequence[Value], replacements: Mapping[Value, Number]) -> list[Value]:
    """The results with numbers or other formulas in place of some values."""
    new = translated(
        results,
        lambda value, operands: as_value(replacements[value]) if value in replacements else again(value, operands),
    )
    return [new[result] for result in results]


class Program(NamedTuple):
    """A function from some inputs to some results. Programs that are equal compute the same."""

    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]
    numbers: tuple[float, ...]

    @classmethod
    def of(cls, inputs: Sequence[Value], results: Iterable[Number]) -> Self:
        """The program that computes `results`, which may depend on no symbols but `inputs`."""
        values = [as_value(result) for result in results]
        positions = {id(value): position for position, value in enumerate(inputs)}
        instructions: dict[Instruction, int] = {}
        numbers: dict[str, int] = {}  # by their text, which tells 0 from -0 and makes NaN equal itself
        places: dict[int, int] = {}
        for value in in_order(values):
            operands = tuple(places[id(operand)] for operand in value.operands)
            if value.operation == "where" and operands[1] == operands[2]:
                places[id(value)] = operands[1]
                continue
            position = 0
            if value.operation == "unknown":
                position = positions[id(value)]
            elif value.operation == "number":
                position = numbers.setdefault(repr(value.number), len(numbers))
            instruction = Instruction(value.operation, operands, position, value.name)
            places[id(value)] = instructions.setdefault(instruction, len(instructions))
            if len(instructions) > MAX_INSTRUCTIONS:
                raise OverflowError(f"a formula has at most {MAX_INSTRUCTIONS:,} operations")
        return cls(tuple(instructions), tuple(places[id(value)] for value in values), tuple(map(float, numbers)))

    @property
    def shape(self) -> tuple[tuple[Instruction, ...], tuple[int, ...]]:
        """What programs share if they differ only in their numbers."""
        return self.instructions, self.results

    @property
    def work(self) -> int:
        """About how many simple operations it takes in vector lanes."""
        return sum(_WORK.get(instruction.operation, 1) for instruction in self.instructions)

    def __call__(
        self, inputs: Sequence[Number], numbers: Sequence[Number] | None = None, *, series: bool = False
    ) -> list[Value]:
        """The results as formulas of other inputs.

        `numbers` replaces the program's own. With `series`, the functions that have one are approximated by it.
        """
        constants = self.numbers if numbers is None else numbers
        values: list[Value] = []
        for operation, operands, position, name in self.instructions:
            if operation == "unknown":
                values.append(as_value(inputs[position]))
            elif operation == "number":
                values.append(as_value(constants[position]))
            elif series and operation in SERIES:
                values.append(SERIES[operation](*(values[place] for place in operands)))
            else:
                values.append(_applied(operation, name, [values[place] for place in operands]))
        return [values[place] for place in self.results]

    def needed_for(self, places: Iterable[int]) -> set[int]:
        """The instructions at some places, and all that they depend on."""
        needed = set(places)
        for place in reversed(range(len(self.instructions))):
            if place in needed:
                needed.update(self.instructions[place].operands)
        return needed

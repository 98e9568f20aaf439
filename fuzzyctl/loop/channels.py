"""The names of a loop's signals, and which outputs have a reference."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self, TypeVar

from fuzzyctl._checks import choice
from fuzzyctl.errors import FuzzyctlError

T = TypeVar("T")

#: The loop's own signals, and the other arguments of a step.
_TAKEN = ("r", "y", "u", "x", "e", "de", "de_dt", "ie", "u_prev", "dr", "du", "self")


def as_names(given: str | Sequence[str]) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    return (given,) if isinstance(given, str) else tuple(given)


def measured_names(given: str | Sequence[str]) -> tuple[str, ...]:
    """Those of some measured disturbances, each once."""
    names = tuple(dict.fromkeys(as_names(given)))
    for name in names:
        if not (isinstance(name, str) and name.strip()) or name in _TAKEN:
            raise FuzzyctlError(
                f"a measured disturbance cannot be named {name!r}, since {', '.join(_TAKEN)} are the loop's own "
                "signals. Give it another name in the plant."
            )
    return names


def in_order_of(names: Sequence[str], measured: Mapping[str, T]) -> list[T]:
    """The values of the measured disturbances that a controller reads. It ignores others, which its rivals may need."""
    try:
        return [measured[name] for name in names]
    except KeyError as missing:
        example = ", ".join(f"{name}=..." for name in names)
        raise FuzzyctlError(
            f"the measured disturbance {missing} is missing; give it by name, as in step(r, y, {example})."
        ) from None


def widest_ranges(ranges: Iterable[tuple[str, Sequence[float]]]) -> dict[str, tuple[float, float]]:
    """For each name, the (low, high) of all the values that come with it."""
    found: dict[str, tuple[float, float]] = {}
    for name, values in ranges:
        known = (*values, *found.get(name, ()))
        found[name] = min(known), max(known)
    return found


def _numbered(letter: str, count: int) -> tuple[str, ...]:
    return (letter,) if count == 1 else tuple(f"{letter}{i + 1}" for i in range(count))


def _checked(field: str, names: tuple[str, ...], count: int) -> tuple[str, ...]:
    if len(names) != count:
        raise FuzzyctlError(f"{field} has {len(names)} name(s) for {count} {field.removesuffix('_names')}(s).")
    if not all(isinstance(name, str) and name.strip() for name in names) or len(set(names)) < count:
        raise FuzzyctlError(f"{field} must be texts that are not empty and differ from each other, not {names!r}.")
    return names


class Labels(NamedTuple):
    """What the references, the outputs and the commands are called in a file or a block."""

    r: tuple[str, ...]
    y: tuple[str, ...]
    u: tuple[str, ...]


class Channels(NamedTuple):
    """The names of a plant's outputs and inputs, and the places of the outputs that have a reference."""

    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    tracked: tuple[int, ...]

    @classmethod
    def of(cls, n_outputs: int, n_inputs: int, outputs: tuple[str, ...] = (), inputs: tuple[str, ...] = ()) -> Self:
        """With every output tracked. Without names they are y and u, or y1, y2 and so on."""
        return cls(
            _checked("output_names", outputs or _numbered("y", n_outputs), n_outputs),
            _checked("input_names", inputs or _numbered("u", n_inputs), n_inputs),
            tuple(range(n_outputs)),
        )

    def tracking(self, names: Sequence[str]) -> Self:
        """With a reference for only these outputs, in the plant's order; or for all, if none is named."""
        places = {self.outputs.index(choice("output in track,", name, self.outputs)) for name in names}
        return self._replace(tracked=tuple(sorted(places)) or tuple(range(len(self.outputs))))

    @property
    def is_single(self) -> bool:
        """Whether there is one output and one input."""
        return len(self.outputs) == len(self.inputs) == 1

    @property
    def is_named(self) -> bool:
        """Whether there are several channels, and someone has named any."""
        unnamed = Channels.of(len(self.outputs), len(self.inputs))
        return not self.is_single and (self.outputs, self.inputs) != (unnamed.outputs, unnamed.inputs)

    @property
    def track(self) -> tuple[str, ...]:
        """The names of the tracked outputs."""
        return tuple(self.outputs[i] for i in self.tracked)

    @property
    def untracked(self) -> tuple[int, ...]:
        """The places of the outputs that are only measured."""
        return tuple(i for i in range(len(self.outputs)) if i not in self.tracked)

    @property
    def labels(self) -> Labels:
        """r, y and u; r1, r2, y1 and so on; or with names, r_position, y_position and u_force."""
        if self.is_named:
            groups = zip("ryu", (self.track, self.outputs, self.inputs), strict=True)
            return Labels(*(tuple(f"{letter}_{name}" for name in names) for letter, names in groups))
        r, y = (_numbered(letter, len(self.outputs)) for letter in "ry")
        return Labels(tuple(r[i] for i in self.tracked), y, _numbered("u", len(self.inputs)))


SINGLE = Channels.of(1, 1)

"""Tables of a scenario that name a class or function and give its arguments."""

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from fuzzyctl.errors import FuzzyctlError, unknown

if TYPE_CHECKING:
    from fuzzyctl.cluster.estimator import Clusterer

T = TypeVar("T")


def split_type(table: Mapping[str, object]) -> tuple[str, dict[str, object]]:
    """A table's `type`, and its other keys."""
    settings = {"type" if key.lower() == "type" else key: value for key, value in table.items()}
    if not isinstance(kind := settings.pop("type", None), str):
        raise FuzzyctlError('it needs a key type = "...", which says what it is.')
    return kind, settings


def choose(table: Mapping[str, object], choices: Mapping[str, Callable[..., T]], **supplied: object) -> T:
    """Call the choice that `type` names with the table's other keys, and with those of `supplied` that it takes."""
    kind, settings = split_type(table)
    function = {name.lower(): function for name, function in choices.items()}.get(kind.lower())
    if function is None:
        raise unknown("type", kind, choices)
    parameters = inspect.signature(function).parameters
    arguments = {key: value for key, value in supplied.items() if key in parameters}
    for key, value in settings.items():
        if key.lower() not in parameters:
            raise unknown(f"key of {kind},", key, (name for name in parameters if name not in supplied))
        arguments[key.lower()] = value
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise FuzzyctlError(f"{kind} needs the key {name}.")
    return function(**arguments)


def read_clusterer(table: Mapping[str, object], seed: int | None = None) -> "Clusterer":
    """A method of `fuzzyctl.cluster`."""
    from fuzzyctl.cluster.methods import METHODS

    return choose(table, METHODS, random_state=seed)

"""Check the tables of a user's file with pydantic, and word the first fault for them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TypeVar, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, InstanceOf, ValidationError, create_model, model_validator

from fuzzyctl.errors import FuzzyctlError, unknown

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


class Table(BaseModel):
    """A table that refuses keys it does not know, and takes known ones in any letter case."""

    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: object) -> object:
        if not isinstance(data, Mapping):
            return data
        spelling = {name.lower(): name for name in cls.model_fields}
        table = {key if key in cls.model_fields else spelling.get(key.lower(), key): data[key] for key in data}
        if len(table) < len(data):
            raise FuzzyctlError("a key is given twice, in different letter case; keep one.")
        for key in table:
            if key not in cls.model_fields and cls.model_config["extra"] == "forbid":
                raise unknown("key", key, cls.model_fields)
        return table


def validated(model: type[M], data: object) -> M:
    """`data` as `model`, or an error that names the field."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        fault = error.errors()[0]
    # pydantic also lists the branches of a union, which are not fields.
    place = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
    if fault["type"] == "missing":
        raise FuzzyctlError(f"{place} is missing; add it.")
    if fault["type"] == "value_error":
        message = str(fault["ctx"]["error"])
    else:
        wanted = "Input should be a table" if fault["type"] == "model_type" else fault["msg"]
        message = f"{wanted.replace('Input should', 'it should')}, but it is {repr(fault['input'])[:80]}."
    raise FuzzyctlError(f"{place}: {message}" if place else message)


def _as_instance(hint: object) -> object:
    """A nested model must arrive built; pydantic would otherwise make one of any table."""
    if get_origin(hint) is Sequence:
        return tuple[_as_instance(get_args(hint)[0]), ...]  # type: ignore[misc]
    return InstanceOf[hint] if dataclasses.is_dataclass(hint) else hint  # type: ignore[misc, valid-type]


def construct(cls: type[T], settings: Mapping[str, object], without: Sequence[str] = ()) -> T:
    """Build a dataclass from a table, whose keys and types are checked against its fields, `without` some."""
    if not dataclasses.is_dataclass(cls):
        raise FuzzyctlError(f"{cls!r} must be a frozen dataclass.")
    hints = get_type_hints(cls)
    fields = [field for field in dataclasses.fields(cls) if field.init and field.name not in without]
    columns = {
        field.name: (_as_instance(hints[field.name]), ... if field.default is field.default_factory else None)
        for field in fields
    }
    schema = create_model(cls.__name__, __base__=Table, **columns)  # type: ignore[call-overload]
    table = validated(schema, settings)
    return cls(**{name: getattr(table, name) for name in table.model_fields_set})

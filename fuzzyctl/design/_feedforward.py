"""What a law does with the reference. Each part is searched only where the task shows its effect, and alike for all."""

from types import SimpleNamespace

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import Linear, Parameter, Signed
from fuzzyctl.task import Kind, Scales

_SPEED_UNIT = 0.3  # of what the plant was seen to take
_ACCELERATION_UNIT = 0.2


def move_parameters(scales: Scales) -> dict[str, Parameter]:
    """For a task with moves, the gains "kv" and "ka" on the reference's speed and acceleration, without their sign."""
    if Kind.MOVE not in scales.kinds:
        return {}
    speed, acceleration = scales.feedforward
    return {"kv": Signed(_SPEED_UNIT * speed), "ka": Linear(_ACCELERATION_UNIT * acceleration)}


def move_starts(scales: Scales) -> dict[str, float]:
    """Where `move_parameters` start."""
    return {"kv": 0.0, "ka": scales.feedforward[1]}


def move_fields(scales: Scales, p: SimpleNamespace) -> dict[str, float | Array]:
    """A law's fields for `move_parameters`. Without steps, its derivative acts on the whole error."""
    if Kind.MOVE not in scales.kinds:
        return {}
    fields = {"kv": scales.sign * p.kv, "ka": scales.sign * p.ka}
    return fields if Kind.STEP in scales.kinds else {**fields, "c": 1.0}

"""A plant in plain Python as a formula, if nothing in its code could tell a stand-in from a number.

A search checks its formula along its runs. A proof is about all other runs too, so it also looks at the code that ran.
"""

import dis
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from types import CodeType, FrameType

from fuzzyctl.formula.tables import pieces_apart
from fuzzyctl.formula.tracing import LIBRARIES, RecordingError, is_recording, refuse_catching
from fuzzyctl.loop.contracts import Plant
from fuzzyctl.loop.named_values import Ranges
from fuzzyctl.loop.traced_plant import TracedPlant
from fuzzyctl.loop.tracing import attempted, fault_in_words

_MOST_PIECES_APART = 128
_OURS = str(Path(__file__).parent.parent)
#: What answers otherwise for a stand-in, without an error.
_INSPECTING = frozenset({"isinstance", "issubclass", "type", "hasattr", "getattr", "callable", "id", "hash", "dir"})
_INSPECTING |= {"str", "repr", "__class__", "dtype", "isscalar", "isreal", "iscomplex", "isrealobj", "nan_to_num"}


def _is_users(frame: FrameType | None) -> bool:
    if frame is None or Path(frame.f_code.co_filename).is_relative_to(_OURS):
        return False
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in LIBRARIES and package not in sys.stdlib_module_names


@contextmanager
def _watched() -> Iterator[dict[CodeType, bool]]:
    """The user's code that runs on stand-ins, and whether it takes the hash of one."""
    ran: dict[CodeType, bool] = {}
    seen: set[CodeType] = set()

    def watch(frame: FrameType, *_: object) -> None:
        if not is_recording():
            return
        if frame.f_code.co_qualname == "_StandIn.__hash__" and frame.f_back and frame.f_back.f_code in ran:
            ran[frame.f_back.f_code] = True
        if frame.f_code not in seen and _is_users(frame):
            ran[frame.f_code] = False
        seen.add(frame.f_code)

    before = sys.gettrace()
    sys.settrace(watch)
    try:
        yield ran
    finally:
        sys.settrace(before)


def _check(code: CodeType, hashes: bool) -> None:
    refuse_catching(code)
    if hashes:
        raise RecordingError("looks a signal up in a set or a dict")
    if names := _INSPECTING.intersection(code.co_names):
        raise RecordingError(f"uses {min(names)}")
    for before, instruction in pairwise(dis.get_instructions(code)):
        is_identity = instruction.opname == "IS_OP" and (before.opname, before.argval) != ("LOAD_CONST", None)
        if is_identity or instruction.opname == "MATCH_CLASS":
            raise RecordingError("compares by identity or by type")


def exactly_traced(plant: Plant, ranges: Ranges) -> TracedPlant:
    """With the fields that have `ranges` as symbols. A `RecordingError` says why not, and goes on from "a plant"."""
    with pieces_apart(_MOST_PIECES_APART), _watched() as ran:
        found = attempted(plant, (), ranges)
    if isinstance(found, Exception):
        raise RecordingError(f"that cannot be traced ({fault_in_words(found)})")
    if not isinstance(found, TracedPlant):
        raise RecordingError("that integrates by a step of its own")
    for code, hashes in ran.items():
        try:
            _check(code, hashes)
        except RecordingError as error:
            raise RecordingError(f"whose {code.co_name} {error}") from None
    return found

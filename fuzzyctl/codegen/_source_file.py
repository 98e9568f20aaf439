"""A controller as one source file: its description in words, and its statements within a language's template."""

import math
from collections.abc import Callable, Iterator

from fuzzyctl.codegen._templates import filled, printable
from fuzzyctl.codegen.body import Body
from fuzzyctl.loop import Law, limit_rows
from fuzzyctl.loop.status import BAD_COMMAND, BAD_SIGNAL, NO_RULE
from fuzzyctl.loop.tick import FOLLOW, TAKE_OVER

_CODES = {
    "NO_RULE": NO_RULE,
    "BAD_SIGNAL": BAD_SIGNAL,
    "BAD_COMMAND": BAD_COMMAND,
    "TAKE_OVER": TAKE_OVER,
    "FOLLOW": FOLLOW,
}


def _description(law: Law) -> Iterator[str]:
    """Lines on the commands, and then the rules."""
    limits = limit_rows(law.limits, law.n_commands).tolist()
    for name, (low, high), safe in zip(law.named_channels.inputs, limits, law.safe_commands.tolist(), strict=True):
        fallback = "the last one" if math.isnan(safe) else f"{min(max(safe, low), high):g}"
        yield f"The command {name} is designed for {low:g} to {high:g}. Its safe command is {fallback}."
    for relay in law.relays:
        off, on = relay.levels
        yield f"The command {law.named_channels.inputs[relay.command]} drives a relay: {off:g} is off and {on:g} is on."
        yield "A manual or safe command between those levels is a duty."
    if law.fuzzy_system:
        yield ""
        yield from str(law.fuzzy_system).split("\n")


def source_file(
    template: str, law: Law, body: Body, comment: Callable[[object], str] = printable, **values: object
) -> bytes:
    """`comment` makes a user's text inert; by default, within a comment that ends with its line."""
    arguments = list(body.arguments)
    text = filled(
        template,
        comment,
        law=law,
        kind=type(law.unfiltered).__name__,
        channels=law.named_channels,
        measured=dict(zip(arguments[2:], law.measured, strict=True)),
        description=list(_description(law)),
        body=body,
        **_CODES,
        **values,
    )
    return "".join(line.rstrip() + "\n" for line in text.splitlines()).encode()

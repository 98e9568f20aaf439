"""What a law's states do outside plain running: in manual, after a failed sensor, and when whole turns are dropped."""

from collections.abc import Sequence

from fuzzyctl.formula import Number, Value, apply, as_value, named, total, where
from fuzzyctl.formula.program import again, in_order, translated
from fuzzyctl.loop._drift import Accumulator, Drift
from fuzzyctl.loop.contracts import Controller
from fuzzyctl.loop.status import LONG_FAILURE
from fuzzyctl.loop.tick import CARRY_ON, OFFSET, RESET, STARTED, TAKE_OVER, UNWRAPPED, Handover, Tick, state_names

FADE_SAMPLES = 64  #: the time constant with which a law without an integral returns to its own command


def _next(tick: Tick, name: str) -> Value:
    return tick.memory.following[tick.states[name]]


def _freeze(tick: Tick, accumulator: Accumulator, in_manual: Number) -> None:
    """In manual, take from the states' change all that lies in modes which do not decay."""
    used = [(place, name) for place, name in enumerate(accumulator.names) if name in tick.states]
    changes = {place: _next(tick, name) - tick.states[name] for place, name in used}
    for row, name in used:
        shares = {place: float(row == place) - accumulator.projector[row, place] for place in changes}
        frozen = tick.states[name] + total(changes[place] * share for place, share in shares.items())
        tick.keep(name, where(in_manual, frozen, _next(tick, name)))


def track(controller: Controller, drift: Drift, tick: Tick, handover: Handover) -> None:
    """Bumpless transfer in which nothing winds up.

    The offset that makes a command equal the one handed over goes into its integral: this is back-calculation. Any
    other mode that does not decay stands still in manual. Where no integral could cancel the offset, it fades.
    """
    is_given = as_value(handover.mode) >= CARRY_ON
    taking_over = apply("equal", handover.mode, TAKE_OVER)
    used = {
        state.name for state in tick.memory.used_by([_next(tick, name) for name in state_names(controller, OFFSET)])
    }
    trims = [trim if trim.keys() <= used else {} for trim in drift.trims]
    for accumulator in drift.accumulators:
        # A lone integral that no filter follows is set by its trim alone. A filter's lag would hide a wind-up.
        is_tracked = any(trim and trim.keys() <= set(accumulator.names) for trim in trims)
        if not is_tracked or round(accumulator.projector.trace()) > 1:
            _freeze(tick, accumulator, handover.in_manual)
    names = zip(state_names(controller, OFFSET), state_names(controller, RESET), strict=True)
    for (name, reset_name), trim, has_integral, offset in zip(
        names, trims, drift.has_integral, tick.offsets, strict=True
    ):
        needed = named("needed", _next(tick, name))
        for state, weight in trim.items():
            tick.keep(state, where(is_given, _next(tick, state) + weight * needed, _next(tick, state)))
        if trim:
            tick.keep(name, where(is_given, 0.0, offset))
        elif not has_integral:
            reset = tick.keep(reset_name, named("reset", where(taking_over, offset, tick.recall(reset_name))))
            tick.keep(name, where(is_given, needed, offset + (reset - offset) * (1 / FADE_SAMPLES)))


def _past_signals(tick: Tick, signals: Sequence[Value], rule_outputs: Sequence[Value]) -> list[str]:
    """The states that only remember the last r and y, or some function of those."""
    own = {state for name, state in tick.states.items() if name != STARTED and not name.startswith(UNWRAPPED)}
    barred = own | set(rule_outputs)
    found = []
    for name, state in tick.states.items():
        if state in own:
            sources = set(in_order([_next(tick, name)]))
            if barred.isdisjoint(sources) and not sources.isdisjoint(signals):
                found.append(name)
    return found


def realign(
    drift: Drift,
    tick: Tick,
    missed: Value,
    signals: Sequence[Value],
    rule_outputs: Sequence[Value],
    results: list[Value],
) -> list[Value]:
    """Some results, and the next states, from states that have been brought in line with the present signals.

    States that hold a position move with the turns that were dropped from it. After a long failure, those that hold
    the last signals take the present ones, so that the derivative gives no kick.
    """
    recalled: dict[Value, Value] = {}
    for output, shift in drift.shifts.items():
        for name in (name for name in shift if name in tick.states):
            state = tick.states[name]
            before = recalled.get(state, state)
            recalled[state] = where(tick.turned[output], before + shift[name] * tick.turned[output], before)
    for name in _past_signals(tick, signals, rule_outputs):
        state = tick.states[name]
        recalled[state] = where(missed >= LONG_FAILURE, _next(tick, name), recalled.get(state, state))
    following = tick.memory.following
    new = translated(
        [*results, *following.values()],
        lambda value, operands: recalled[value] if value in recalled else again(value, operands),
    )
    following.update({state: new[value] for state, value in following.items()})
    return [new[value] for value in results]

"""The statements of a step in C, in floating and in fixed point."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fuzzyctl.codegen._fixed_point import FixedStep
from fuzzyctl.codegen._range_analysis import CONDITIONS, Instruction, Op, Tape
from fuzzyctl.codegen._text import Numbers
from fuzzyctl.codegen.step import Step
from fuzzyctl.formula import CWriter, Program, Value, again, clip, translated
from fuzzyctl.loop.tick import state_names

LAST = "last_command"  # a state of each command that a failed sensor holds
_VARIABLES = ("r", "y", "u", "s", "in", "out", "status", "real")
_RESERVED = (*_VARIABLES, "least", "most", "evaluate", "product", "scaled", "rounded", "is_finite", "send_safe")
_INFIX = {Op.ADD: "+", Op.SUBTRACT: "-", Op.LESS: "<", Op.AT_MOST: "<=", Op.EQUAL: "==", Op.BOTH: "&&", Op.EITHER: "||"}
_NARROW_SHIFTS = 31
_LONGEST = 60  # characters, of an expression that goes into another
_STATE = "s->"  # What reads the state must be computed before any of it is set.


class Member(NamedTuple):
    """Of the state or the settings: its type in C, its first value, and in fixed point the exponent of a count."""

    kind: str
    name: str
    start: str
    exponent: int = 0


class Body(NamedTuple):
    """What the templates need of a controller. The texts are expressions that hold after `lines`, or on their own.

    Attributes
    ----------
    signals, wanted : only floating point has them, since only there can a value be bad
    following : by the name of each state that changes
    wanted, sent, safe, limits : for each command. Only `wanted` and `sent` need the `lines`.
    status : an expression for the bits that are no cause to send the safe command
    """

    states: list[Member]
    settings: list[Member]
    signals: list[str]
    lines: list[str]
    following: dict[str, str]
    wanted: list[str]
    sent: list[str]
    safe: list[str]
    limits: list[tuple[str, str]]
    status: str


def _inputs(step: Step) -> list[str]:
    """The signals, the settings and the states. With several channels, r and y are arrays."""
    channels = step.law.named_channels
    arrays = (("r", channels.tracked), ("y", channels.outputs))
    signals = [array if channels.is_single else f"{array}[{i}]" for array, own in arrays for i in range(len(own))]
    settings = [f"s->settings.{setting.name}" for setting in step.settings]
    return [*signals, *settings, *(f"s->{state.name}" for state in step.written.states)]


def _held(step: Step) -> dict[int, str]:
    """By command, the state with its last value, where that is the safe one."""
    return {i: name for i, name in enumerate(state_names(step.law, LAST)) if math.isnan(step.safe[i])}


def floating_body(step: Step, numbers: Numbers) -> Body:
    """Rules that are no gain schedule are left to the function `evaluate`."""
    law, real = step.written, numbers.precision
    changing = {state.name: new for state, new in zip(law.states, law.following, strict=True) if new is not state}
    unknowns = [*step.constants, *law.signals, *step.settings, *law.states, *law.rule_outputs]
    texts = [
        *(own.name for own in step.constants),
        *_inputs(step),
        *(f"out[{o}]" for o in range(len(law.rule_outputs))),
    ]
    program = Program.of(unknowns, [*law.rule_inputs, *law.commands, *changing.values()])
    writer, results = CWriter(program, texts, numbers.number, _RESERVED), iter(range(len(program.results)))
    read = {instruction.position for instruction in program.instructions if instruction.operation == "unknown"}
    for position, (constant, number) in enumerate(step.constants.items()):
        if position in read:
            writer.lines.append(f"const real {constant.name} = {numbers.number(number)};")
    if law.rule_inputs:
        asked = ", ".join([writer.result(next(results)) for _ in law.rule_inputs])
        writer.lines += [f"const real in[] = {{{asked}}};", f"real out[{len(law.rule_outputs)}];"]
        writer.lines.append("const int status = evaluate(in, out);")
    wanted = [writer.declare("command", writer.result(next(results))) for _ in law.commands]
    following = {name: writer.result(next(results)) for name in changing}
    following |= {name: writer.declare(f"next_{name}", text) for name, text in following.items() if _STATE in text}

    def alone(value: Value) -> str:
        """A formula of constants and settings, without variables."""
        known = translated(
            [value], lambda own, operands: step.numbers[own] if own in step.constants else again(own, operands)
        )
        names = [f"s->settings.{setting.name}" for setting in step.settings]
        return CWriter(Program.of(list(step.settings), [known[value]]), names, numbers.number, ()).result(0)

    limits = [(alone(low), alone(high)) for low, high in step.limits]
    held = _held(step)
    safe = [
        f"least(most(s->{held[i]}, {low}), {high})" if i in held else alone(clip(step.safe[i], *step.limits[i]))
        for i, (low, high) in enumerate(limits)
    ]
    names = [*(state.name for state in law.states), *held.values()]
    return Body(
        states=[Member(real, name, numbers.number(step.starts.get(name, 0.0))) for name in names],
        settings=[Member(real, setting.name, numbers.number(value)) for setting, value in step.settings.items()],
        signals=_inputs(step)[: len(law.signals)],
        lines=writer.lines,
        following=following,
        wanted=wanted,
        sent=[f"least(most({command}, {low}), {high})" for command, (low, high) in zip(wanted, limits, strict=True)],
        safe=safe,
        limits=limits,
        status="status" if law.rule_inputs else "0",
    )


def _type(is_wide: bool) -> str:
    return "int64_t" if is_wide else "int32_t"


class _Text(NamedTuple):
    """An expression. If it `is_int`, its type may have only 16 bits."""

    text: str
    is_atom: bool = True
    is_int: bool = False

    def __str__(self) -> str:
        return self.text if self.is_atom else f"({self.text})"


class _IntegerWriter:
    """A value that has a name, is used twice or is long gets a variable."""

    def __init__(self, tape: Tape, results: Sequence[int], inputs: Sequence[str]) -> None:
        self.tape, self.lines, self.texts = tape, list[str](), dict[int, _Text]()
        self._taken, self._copies, needed = {*_RESERVED, *inputs}, Counter[str](), tape.needed_for(results)
        uses = Counter([*(operand for place in needed for operand in tape[place].operands), *results])
        has_name = {*results, *(tape[place].operands[0] for place in needed if tape[place].op is Op.NAMED)}
        for place in needed:
            own = tape[place]
            text = _Text(inputs[own.numbers[0]]) if own.op is Op.INPUT else self._expression(own)
            if own.op is Op.NAMED:
                text = _Text(self.declare(own.name, place, text, f" /* x 2^{own.exponent} */" if own.exponent else ""))
            elif own.operands and (uses[place] > 1 or (len(text.text) > _LONGEST and place not in has_name)):
                text = _Text(self.declare("holds" if own.op in CONDITIONS else "part", place, text))
            self.texts[place] = text

    def _fresh(self, stem: str) -> str:
        while True:
            self._copies[stem] += 1
            name = f"{stem}{self._copies[stem]}" if self._copies[stem] > 1 else stem
            if name not in self._taken:
                self._taken.add(name)
                return name

    def declare(self, stem: str, place: int, text: _Text, remark: str = "") -> str:
        name = self._fresh(stem)
        self.lines.append(f"const {_type(self.tape[place].is_wide)} {name} = {text.text};{remark}")
        return name

    def _expression(self, own: Instruction) -> _Text:
        if own.op is Op.NUMBER:
            digits = f"INT64_C({own.size})" if own.is_wide else str(own.size)
            return _Text(f"-{digits}" if own.low < 0 else digits, own.low >= 0, not own.is_wide)
        operands = [self.texts[place] for place in own.operands]
        if own.op is Op.NAMED:
            return operands[0]
        if own.op in CONDITIONS:
            return _Text(f"{operands[0]} {_INFIX[own.op]} {operands[1]}", False, True)
        if own.op is Op.PICK:
            name = self._fresh(own.name)
            self.lines.append(f"static const {_type(own.is_wide)} {name}[] = {{{', '.join(map(str, own.numbers))}}};")
            return _Text(f"{name}[{operands[0].text}]")
        numeric = own.operands[1:] if own.op is Op.WHERE else own.operands
        takes_wide = any(self.tape[place].is_wide for place in numeric)
        is_wide = (
            takes_wide or own.is_wide or own.op is Op.PRODUCT or (own.op is Op.UP and own.numbers[0] >= _NARROW_SHIFTS)
        )
        if own.op in (Op.ADD, Op.SUBTRACT, Op.NEGATE) and (
            is_wide > takes_wide or all(text.is_int for text in operands)
        ):
            operands[0] = _Text(f"({_type(is_wide)}){operands[0]}")
        text = self._computed(own, operands, is_wide)
        return _Text(f"(int32_t){text}") if is_wide and not own.is_wide else text

    def _computed(self, own: Instruction, operands: Sequence[_Text], is_wide: bool) -> _Text:
        bits, arguments = 64 if is_wide else 32, ", ".join(operand.text for operand in operands)
        match own.op:
            case Op.ADD | Op.SUBTRACT:
                return _Text(f"{operands[0]} {_INFIX[own.op]} {operands[1]}", False)
            case Op.NEGATE:
                return _Text(f"-{operands[0]}", False)
            case Op.UP:  # C leaves a shift of a negative number to the left undefined.
                return _Text(f"{operands[0]} * (INT{bits}_C(1) << {own.numbers[0]})", False)
            case Op.DOWN:
                cast = "(int32_t)" if operands[0].is_int else ""
                return _Text(f"{cast}{operands[0]} >> {own.numbers[0]}", False)
            case Op.WHERE:
                return _Text("{} ? {} : {}".format(*operands), False, operands[1].is_int and operands[2].is_int)
            case Op.LEAST | Op.MOST:
                return _Text(f"{own.op.name.lower()}{bits}({arguments})")
        return _Text(f"{own.op.name.lower()}({arguments})")


def scale_text(exponent: int) -> str:
    """The integer that stands for 1, or a fraction if no integer does."""
    return str(2**-exponent) if -63 < exponent <= 0 else repr(math.ldexp(1.0, -exponent))


def fixed_body(fixed: FixedStep, flag: str) -> Body:
    """`flag` is the status bit for an input that had to be held."""
    step, tape = fixed.step, fixed.tape
    pairs = zip(step.written.states, fixed.following, strict=True)
    first_state = len(step.written.signals) + len(step.settings)
    changing = {
        state.name: place
        for position, (state, place) in enumerate(pairs, first_state)
        if tape[place].op is not Op.INPUT or tape[place].numbers != (position,)
    }
    writer = _IntegerWriter(tape, [*fixed.commands, *changing.values(), fixed.is_within], _inputs(step))
    sent = [writer.declare("command", place, writer.texts[place]) for place in fixed.commands]
    following = {name: writer.texts[place].text for name, place in changing.items()}
    for name, place in changing.items():
        if _STATE in following[name]:
            following[name] = writer.declare(f"next_{name}", place, writer.texts[place])
    status = f"{writer.texts[fixed.is_within]} ? 0 : {flag}"
    limits = [(str(own.low), str(own.high)) for own in fixed.interface.commands]
    if step.settings:
        widest = fixed.interface.settings[step.limits[0][0]]
        held = f"least32(most32(s->settings.{{}}, {widest.low}), {widest.high})"
        limits = [(held.format(low.name), held.format(high.name)) for low, high in step.limits]
    lasts = _held(step)
    safe = [f"s->{lasts[i]}" if i in lasts else str(counts) for i, counts in enumerate(fixed.safe)]
    states = zip(step.written.states, fixed.states, fixed.starts, strict=True)
    members = [Member(_type(own.size >> 31 > 0), s.name, str(start), own.exponent) for s, own, start in states]
    members += [Member("int32_t", name, "0", fixed.interface.commands[i].exponent) for i, name in lasts.items()]
    settings = zip(fixed.interface.settings.items(), fixed.settings, strict=True)
    return Body(
        states=members,
        settings=[Member("int32_t", own.name, str(start), form.exponent) for (own, form), start in settings],
        signals=[],
        lines=writer.lines,
        following=following,
        wanted=[],
        sent=sent,
        safe=[f"least32(most32({own}, {low}), {high})" for own, (low, high) in zip(safe, limits, strict=True)],
        limits=limits,
        status=status,
    )

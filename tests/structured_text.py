"""Runs a function block in Structured Text from blark's parse tree, as strictly as any PLC would.

It converts no type by itself, knows only standard functions, and ignores the case of names. It computes both inputs
of SEL, and stops at a division by 0, an operand outside a function's domain, an overflow or an unset temporary.
"""

import math
import operator

import numpy as np
from blark import transform as tree
from blark.parse import parse_source_code


class PLCError(Exception):
    """What a PLC would refuse to compile, or would stop at."""


_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge, "=": operator.eq, "<>": operator.ne}
_LOGIC = {"AND": operator.and_, "OR": operator.or_}
_OF_REALS = {
    **{name.upper(): getattr(math, name) for name in "sqrt exp sin cos tan asin acos atan atan2".split()},  # noqa: SIM905
    **{"ABS": abs, "LN": math.log, "EXPT": math.pow, "MIN": min, "MAX": max},
}
_KINDS = {"BOOL": "bool", "INT": "integer", "DINT": "integer"}
_SECTIONS = {
    tree.InputDeclarations: "input",
    tree.OutputDeclarations: "output",
    tree.VariableDeclarations: "state",
    tree.TemporaryVariableDeclarations: "temporary",
}


def _require(holds, fault):
    if not holds:
        raise PLCError(fault)


def _entries(node):
    """Of an array's initial value, which blark may nest."""
    if not isinstance(node, tree.ArrayInitialization):
        return [node]
    return [entry for own in node.elements for entry in _entries(own.element)]


class FunctionBlock:
    """One instance. By their names in lower case, `memory` has its variables and `sections` where each is declared."""

    def __init__(self, text, real="LREAL"):
        parsed = parse_source_code(text)
        _require(parsed.exception is None, f"blark cannot parse it: {parsed.exception}")
        (block,) = parsed.transform().items
        self.name = str(block.name)
        self.real = real
        self.memory = {}
        self.kinds = {}
        self.sections = {}
        for section in block.declarations:
            is_constant = getattr(section, "attrs", None) == tree.VariableAttributes.constant
            for item in section.items:
                self._declare(item, "constant" if is_constant else _SECTIONS[type(section)])
        self._body = self._statements(block.body)

    def __call__(self, **inputs):
        """One cycle. Inputs that are not given keep their values."""
        for name, value in inputs.items():
            _require(self.sections.get(name.lower()) == "input", f"{name} is no input")
            self.memory[name.lower()] = value if isinstance(value, bool) else self._stored(value)
        self.memory |= {name: None for name, section in self.sections.items() if section == "temporary"}
        self._body()

    def _stored(self, value):
        if isinstance(value, list):
            return list(map(self._stored, value))
        return float(np.float32(value)) if self.real == "REAL" else float(value)

    def _declare(self, item, section):
        (declared,) = item.variables
        name = declared.variable.name.lower()
        _require(name not in self.memory and name != self.name.lower(), f"{name} is declared twice")
        _require("__" not in name and not name.endswith("_"), f"{name} is no standard identifier")
        is_array = isinstance(item, tree.ArrayVariableInitDeclaration)
        spec = item.init.spec
        kind = {**_KINDS, self.real: "real"}[str(spec.type.type_name if is_array else spec.type)]
        value = {"bool": False, "integer": 0, "real": 0.0}[kind]
        if is_array:
            (span,) = spec.subranges
            value = [value] * (int(span.stop.value) + 1)
            if item.init.value:
                given = [self._typed(own, kind)() for own in _entries(item.init.value)]
                _require(int(span.start.value) == 0 and len(given) == len(value), f"{name} has another size")
                value = given
        elif item.init.value is not None:
            value = self._typed(item.init.value, kind)()
        self.memory[name] = value
        self.kinds[name] = f"{len(value)} of {kind}" if is_array else kind
        self.sections[name] = section

    def _typed(self, node, wanted):
        kind, compute = self._expression(node)
        _require(kind == wanted, f"{node} is {kind}, not {wanted}")
        return compute

    def _name(self, node):
        name = (node.name.name if isinstance(node, tree.MultiElementVariable) else node.name).lower()
        _require(name in self.memory, f"{name} is not declared")
        return name

    def _place(self, node):
        """The kind of a variable or an element, and a function that gives its container and key."""
        name = self._name(node)
        if isinstance(node, tree.SimpleVariable):
            return self.kinds[name], lambda: (self.memory, name)
        size, _, kind = self.kinds[name].partition(" of ")
        _require(kind, f"{name} is no array")
        index = self._typed(node.elements[0].subscripts[0], "integer")

        def element():
            _require(0 <= (place := index()) < int(size), f"{name} has no element {place}")
            return self.memory[name], place

        return kind, element

    def _computed(self, function, operands):
        def compute():
            values = [operand() for operand in operands]
            try:
                result = self._stored(function(*values))
            except (ArithmeticError, ValueError) as error:
                raise PLCError(f"{function.__name__}{tuple(values)} stops the PLC") from error
            if not math.isfinite(result) and all(map(math.isfinite, values)):
                raise PLCError(f"{function.__name__}{tuple(values)} overflows")
            return result

        return compute

    def _call(self, node):
        name = node.name.name.upper()
        given = [parameter.value for parameter in node.parameters]
        if name == "SEL":
            kind, first = self._expression(given[1])
            second = self._typed(given[2], kind)
            selector = self._typed(given[0], "bool")
            return kind, lambda: (first(), second())[selector()]
        if name == f"DINT_TO_{self.real}":
            return "real", self._computed(float, [self._typed(*given, "integer")])
        operands = [self._typed(own, "real") for own in given]
        if name == "TRUNC":

            def truncated():
                _require(abs(value := operands[0]()) < 2**31, f"{value} does not fit in a DINT")
                return int(value)

            return "integer", truncated
        _require(name in _OF_REALS, f"{name} is no standard function")
        return "real", self._computed(_OF_REALS[name], operands)

    def _expression(self, node):
        match node:
            case tree.Real():
                number = self._stored(float(node.value))
                _require("." in node.value and math.isfinite(number), f"{node} is no standard literal")
                return "real", lambda: number
            case tree.Integer():
                return "integer", lambda: int(node.value)
            case tree.Boolean():
                return "bool", lambda: str(node.value).upper() == "TRUE"
            case tree.ParenthesizedExpression():
                return self._expression(node.expr)
            case tree.SimpleVariable() | tree.MultiElementVariable():
                kind, place = self._place(node)

                def read():
                    if (value := operator.getitem(*place())) is None:
                        raise PLCError(f"{node} is read before it is set")
                    return value

                return kind, read
            case tree.UnaryOperation():
                kind, function = {"NOT": ("bool", operator.not_), "-": ("real", operator.neg)}[str(node.op)]
                operand = self._typed(node.expr, kind)
                return kind, lambda: function(operand())
            case tree.BinaryOperation():
                kind, left = self._expression(node.left)
                right = self._typed(node.right, kind)
                sign = str(node.op)
                _require(
                    kind in ("bool" if sign in _LOGIC else "real", "integer" if sign in _COMPARISONS else ""), node
                )
                if sign in _ARITHMETIC:
                    return kind, self._computed(_ARITHMETIC[sign], [left, right])
                test = (_LOGIC | _COMPARISONS)[sign]
                return "bool", lambda: test(left(), right())
            case tree.FunctionCall():
                return self._call(node)
        raise PLCError(f"{node!r} is beyond this interpreter")

    def _statement(self, node):
        if isinstance(node, tree.IfStatement) and not node.else_ifs:
            holds = self._typed(node.if_expression, "bool")
            then = self._statements(node.statements)
            otherwise = self._statements(node.else_clause.statements) if node.else_clause else lambda: None
            return lambda: then() if holds() else otherwise()
        (target,) = node.variables
        _require(self.sections[self._name(target)] not in ("input", "constant"), f"{target} cannot be set")
        kind, place = self._place(target)
        value = self._typed(node.expression, kind)
        copied = list if " of " in kind else lambda own: own
        return lambda: operator.setitem(*place(), copied(value()))

    def _statements(self, nodes):
        statements = list(map(self._statement, nodes.statements))

        def run():
            for statement in statements:
                statement()

        return run

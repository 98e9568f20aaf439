"""A controller as one IEC 61131-3 function block in Structured Text, in LREAL or REAL."""

import math
import re
from collections.abc import Sequence
from itertools import permutations
from typing import ClassVar

from fuzzyctl.codegen._source_file import source_file
from fuzzyctl.codegen._templates import printable
from fuzzyctl.codegen._trap_free import trap_free
from fuzzyctl.codegen.body import body_of
from fuzzyctl.codegen.printer import TESTS, Dialect, Expression, Identifiers, Precedence, identifier, shortest_single
from fuzzyctl.codegen.step import ControllerStep, exportable
from fuzzyctl.codegen.targets import Export, Options, in_double_precision, in_single_precision
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Value

#: By type, what stands for an infinity, which has no literal. It leaves room for sums and products.
_INFINITY = {"LREAL": 1e300, "REAL": 1e30}
_TYPES = """BOOL BYTE WORD DWORD LWORD SINT INT DINT LINT USINT UINT UDINT ULINT REAL LREAL TIME LTIME DATE LDATE TOD
LTOD DT LDT STRING WSTRING CHAR WCHAR BCD"""
_BLOCKS = """ACTION CASE CLASS CONFIGURATION FOR FUNCTION FUNCTION_BLOCK FUNCTIONBLOCK IF INTERFACE METHOD NAMESPACE
PROGRAM PROPERTY REPEAT RESOURCE STEP STRUCT TRANSITION TYPE UNION VAR WHILE"""
# With the operators of Instruction List, such as R and S, which some PLCs reserve in every language.
_KEYWORDS = """ABSTRACT AND AND_THEN ANDN ANY ANY_BIT ANY_DATE ANY_DERIVED ANY_ELEMENTARY ANY_INT ANY_MAGNITUDE ANY_NUM
ANY_REAL ANY_STRING ARRAY AT BIT BY CAL CALC CALCN CONSTANT CONTINUE DATE_AND_TIME DO ELSE ELSIF EN ENO EXIT EXTENDS
F_EDGE FALSE FINAL FROM IMPLEMENTS INITIAL_STEP INTERNAL INTERVAL JMP JMPC JMPCN LD LDATE_AND_TIME LDN LTIME_OF_DAY MOD
NON_RETAIN NOT NULL OF ON OR OR_ELSE ORN OVERLAP OVERRIDE PARAMS PERSISTENT POINTER PRIORITY PRIVATE PROTECTED PUBLIC R
R_EDGE READ_ONLY READ_WRITE REF REF_TO REFERENCE RET RETAIN RETC RETCN RETURN S SINGLE ST STN SUPER TASK THEN THIS
TIME_OF_DAY TO TRUE UNTIL USING VAR_ACCESS VAR_CONFIG VAR_EXTERNAL VAR_GLOBAL VAR_IN_OUT VAR_INPUT VAR_INST VAR_OUTPUT
VAR_STAT VAR_TEMP WITH XOR XORN"""
_LIBRARY = """ABS ACOS ADD ADR ASIN ATAN ATAN2 BITADR CONCAT COS CTD CTU CTUD DELETE DIV EQ EXP EXPT F_TRIG FIND GE GT
INDEXOF INSERT LE LEFT LEN LIMIT LN LOG LT MAX MID MIN MOVE MUL MUX NE R_TRIG REPLACE RIGHT ROL ROR RS SEL SHL SHR SIN
SIZEOF SQRT SR SUB TAN TOF TON TP TRUNC"""
_OWN_NAMES = "setpoint measurement sensor_failed manual u_manual take_over has_run u status mode"
_RESERVED = (
    *" ".join([_TYPES, _BLOCKS, _KEYWORDS, _LIBRARY, _OWN_NAMES]).split(),
    *(f"END_{block}" for block in _BLOCKS.split()),
    *(f"TO_{kind}" for kind in _TYPES.split()),
    *map("_TO_".join, permutations(_TYPES.split(), 2)),
)


def _comment(text: object) -> str:
    """Text that can neither end its comment nor start one of any kind, and holds no pragma."""
    plain = printable(text).replace("{", "[").replace("}", "]")
    return re.sub(r"(?<=[(/])(?=\*)|(?<=\*)(?=[)/])|(?<=/)(?=/)", " ", plain)


class StructuredText(Dialect):
    """Variables are declared before the statements, so it collects its `constants` and `temporaries` for that."""

    language = "Structured Text"
    signs: ClassVar = {"both": "AND", "either": "OR", "equal": "="}
    functions: ClassVar = {
        **{name: name.upper() for name in ("sqrt", "exp", "sin", "cos", "tan", "asin", "acos", "atan", "atan2")},
        **{"least": "MIN", "most": "MAX", "fabs": "ABS", "log": "LN", "pow": "EXPT", "index": "TRUNC"},
    }
    choice = "SEL({condition}, {otherwise}, {then})"
    is_not_zero = "{} <> 0.0"
    as_number = "SEL({}, 0.0, 1.0)"
    assignment = "{name} := {value};"
    conditional = "IF {condition} THEN\n    {statement}\nEND_IF;"
    state = "state_{}"
    setting = "{}"
    longest = 90
    longest_name = 120
    has_one_scope = True

    def __init__(self, name: str, real: str) -> None:
        self.reserved = (*_RESERVED, name)
        self.real = real
        self.infinity = _INFINITY[real]
        self.constants: list[str] = []
        self.temporaries: list[str] = []

    def lowered(self, step: ControllerStep) -> ControllerStep:
        return trap_free(step, self.infinity)

    def literal(self, number: float) -> str:
        if isinstance(number, int):
            return str(number)
        finite = math.copysign(self.infinity, number) if math.isinf(number) else number
        digits, mark, exponent = repr(shortest_single(finite) if self.real == "REAL" else finite).partition("e")
        return f"{digits}{'' if '.' in digits else '.0'}{mark.upper()}{exponent}"

    def declaration(self, name: str, value: Value, text: str) -> str:
        if value.operation == "number":
            self.constants.append(f"{name} : {self.real} := {text};")
            return ""
        kind = "BOOL" if value.operation in TESTS else "DINT" if value.operation == "index" else self.real
        self.temporaries.append(f"{name} : {kind};")
        return super().declaration(name, value, text)

    def table(self, name: str, value: Value, entries: Sequence[str]) -> str:
        self.constants.append(f"{name} : ARRAY[0..{len(entries) - 1}] OF {self.real} := [{', '.join(entries)}];")
        return ""

    def _from_integer(self, text: str) -> Expression:
        return Expression(f"DINT_TO_{self.real}({text})")

    def number(self, value: Value, printed: Expression) -> Expression:
        return self._from_integer(printed.text) if value.operation == "index" else super().number(value, printed)

    def expression(self, value: Value, operands: Sequence[Expression]) -> Expression:
        kinds = [operand.operation for operand in value.operands]
        if value.operation == "less" and kinds == ["index", "number"] and not value.operands[1].number % 1:
            return Expression(f"{operands[0].text} < {int(value.operands[1].number)}", Precedence.COMPARISON)
        if value.operation not in ("is_finite", "truncate"):
            return super().expression(value, operands)
        number = self.number(value.operands[0], operands[0]).text
        if value.operation == "truncate":
            return self._from_integer(f"TRUNC({number})")
        return Expression(f"ABS({number}) < {self.literal(math.inf)}", Precedence.COMPARISON)


def export(model: object, stem: str, options: Options) -> Export:
    """The file `stem`.st. Its gains and limits are always inputs."""
    language = StructuredText.language
    options = options._replace(tunable=True)
    if options.precision == "fixed":
        raise FuzzyctlError(f"{language} has no fixed point. Export it in double (LREAL) or float (REAL), or as C.")
    if options.precision == "float":
        single, _, verification = in_single_precision(exportable(model, options.problem, language), options)
        step = single.source
    else:
        step, verification = in_double_precision(model, options, language)
    name = Identifiers(_RESERVED, StructuredText.longest_name).fresh(identifier(stem))
    dialect = StructuredText(name, "REAL" if options.precision == "float" else "LREAL")
    names = Identifiers([name], dialect.longest_name)
    body = body_of(step, dialect, ["setpoint", "measurement", *map(names.fresh, step.measured.values())])
    return Export(source_file("block.st", step.law, body, _comment, name=name, st=dialect), verification, "(* {} *)")

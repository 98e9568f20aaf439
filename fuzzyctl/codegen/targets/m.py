"""A controller as one MATLAB function with fixed sizes, for a MATLAB Function block in Simulink, and for Octave."""

import math
import re
from collections.abc import Sequence
from typing import ClassVar

from fuzzyctl.codegen._source_file import source_file
from fuzzyctl.codegen.body import body_of
from fuzzyctl.codegen.printer import Dialect, Identifiers, identifier
from fuzzyctl.codegen.targets import Export, Options, in_double_precision
from fuzzyctl.errors import FuzzyctlError

_LONGEST_NAME = 63
_KEYWORDS = """arguments break case catch classdef continue else elseif end enumeration events for function global if
methods otherwise parfor persistent properties return spmd switch try while do until unwind_protect
unwind_protect_cleanup end_try_catch end_unwind_protect endarguments endclassdef endenumeration endevents endfor
endfunction endif endmethods endparfor endproperties endspmd endswitch endwhile"""
_BUILT_IN = """abs acos asin atan atan2 cos cosh double exp false fix floor Inf isempty isfinite log NaN nargin
reshape sin sinh sqrt tan tanh varargin varargout zeros assert numel"""
_OWN_NAMES = """r y u state next_state status mode manual u_manual is_manual choose least most copysign real_sqrt
real_log real_pow real_asin real_acos"""


class Matlab(Dialect):
    """The file has its own functions where MATLAB's would be complex, or ignore NaN. It notes those it has `called`."""

    language = "MATLAB"
    reserved: Sequence[str] = (*_KEYWORDS.split(), *_BUILT_IN.split(), *_OWN_NAMES.split())
    functions: ClassVar = {
        **{name: f"real_{name}" for name in ("sqrt", "log", "pow", "asin", "acos")},
        **{"fabs": "abs", "index": "fix", "is_finite": "isfinite"},
    }
    choice = "choose({condition}, {then}, {otherwise})"
    is_not_zero = "{} ~= 0"
    as_number = "double({})"
    conditional = "if {condition}\n    {statement}\nend"
    state = "state_{}"
    setting = "{}"
    longest = 90
    longest_name = _LONGEST_NAME - 5
    has_one_scope = True

    def __init__(self, name: str) -> None:
        self.reserved = (*self.reserved, name)
        self.called: set[str] = set()

    def literal(self, number: float) -> str:
        return repr(number) if math.isfinite(number) else repr(number).replace("inf", "Inf").replace("nan", "NaN")

    def call(self, function: str, arguments: Sequence[str]) -> str:
        self.called.add(function)
        return super().call(function, arguments)

    def element(self, array: str, index: str) -> str:
        return f"{array}({int(index) + 1})" if index.isdigit() else f"{array}({index} + 1)"


def export(model: object, stem: str, options: Options) -> Export:
    """The file `stem`.m."""
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", stem) or len(stem) > _LONGEST_NAME or stem in Matlab.reserved:
        valid = Identifiers(Matlab.reserved, Matlab.longest_name).fresh(identifier(stem))
        raise FuzzyctlError(
            f"MATLAB calls a function by its file's name, which cannot be {stem!r}. Name the file {valid}.m."
        )
    dialect = Matlab(stem)
    step, verification = in_double_precision(model, options, dialect.language)
    names = Identifiers([stem], dialect.longest_name)
    body = body_of(step, dialect, ["r", "y", *map(names.fresh, step.measured.values())])
    text = source_file("function.m", step.law, body, name=stem, called=dialect.called, number=dialect.literal)
    return Export(text, verification, "% {}")

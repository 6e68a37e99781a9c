"""The names that a piece of code mentions, read from its bytecode."""

import dis
import re
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any

_SILENT = {"EXTENDED_ARG", "NOP", "PUSH_NULL", "PRECALL", "KW_NAMES", "MAKE_CELL", "LOAD_CLOSURE"}
# These stand among the attributes for `a is b`, for `a is True`, and for a test of a type.
IDENTITY, TRUTH, TYPE = "is", "is True", "is a"
_LOADS_ATTRIBUTE = {"LOAD_ATTR", "LOAD_METHOD"}
_REMAINDERS = {each.argval for each in dis.Bytecode("a % b; a %= b") if each.opname == "BINARY_OP"}


@dataclass
class Term:
    """A constant, or a variable and the attributes after it: `np.random.seed`."""

    scope: str
    """One of "global", "cell", "local" and "constant"; or else the name of an instruction."""
    root: Any
    line: int
    attributes: list[str] = field(default_factory=list)
    arguments: "list[Term] | None" = None
    """What it is called with, if it is called at once and each argument is a term."""
    is_called: bool = False
    """Whether it is a global that is loaded for a call."""
    is_only_tested: bool = False
    """Whether it is the class in a call of `isinstance`."""


@dataclass
class Mentions:
    variables: list[Term] = field(default_factory=list)
    attributes: dict[str, int] = field(default_factory=dict)
    """With the first line that names each, or that runs it, as `==` runs `__eq__`."""
    imports: list[tuple[str, int]] = field(default_factory=list)
    """A relative name keeps its dots."""


@lru_cache(maxsize=4096)
def mentions(code: CodeType) -> Mentions:
    """What `code` mentions, with the functions and comprehensions inside it."""
    found, pending = Mentions(), [code]
    for code in pending:
        pending += [inner for inner in code.co_consts if _runs(inner)]
        terms = _terms(code)
        for at, term in enumerate(terms):
            if term.scope in ("global", "cell"):
                found.variables.append(term)
            elif term.scope == "IMPORT_NAME":
                found.imports.append(("." * terms[at - 2].root + term.root, term.line))
            elif term.scope in ("CALL", "CALL_KW"):
                _link_call(terms, at)
            for name in (*term.attributes, *_implied(term, terms[at - 1], code)):
                if not name == code.co_name == "__init__":  # Or super() would reach every one.
                    found.attributes.setdefault(name, term.line)
    return found


def _runs(constant: object) -> bool:
    """From Python 3.14, annotations are code too, which a call does not run."""
    return isinstance(constant, CodeType) and constant.co_name != "__annotate__"


def _terms(code: CodeType) -> list[Term]:
    terms: list[Term] = []
    for instruction in dis.get_instructions(code):
        name, value = instruction.opname, instruction.argval
        line = (instruction.positions and instruction.positions.lineno) or code.co_firstlineno
        if name in _SILENT:
            continue
        if name in _LOADS_ATTRIBUTE and terms[-1].scope.islower():
            terms[-1].attributes.append(value)
        elif name.endswith(("_GLOBAL", "_GLOBALS")) or name == "LOAD_NAME":
            is_called = name == "LOAD_GLOBAL" and bool((instruction.arg or 0) & 1)
            terms.append(Term("global", value, line, is_called=is_called))
        elif name.endswith("DEREF"):
            terms.append(Term("cell" if value in code.co_freevars else "local", value, line))
        elif name.startswith("LOAD_FAST"):  # From Python 3.13, one instruction may load two.
            terms += [Term("local", v, line) for v in (value if type(value) is tuple else [value])]
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT"):
            terms.append(Term("constant", value, line))
        else:
            if name == "CALL_KW":
                terms.pop()  # The keywords' names.
            terms.append(Term(name, value, line))
    return terms


def _link_call(terms: list[Term], at: int) -> None:
    call = terms[max(at - terms[at].root - 1, 0) : at]
    if call and all(term.scope.islower() for term in call):
        call[0].arguments = call[1:]
        call[-1].is_only_tested = call[0].root == "isinstance" and len(call) == 3


def _implied(term: Term, before: Term, code: CodeType) -> list[str]:
    """The attributes that an instruction uses, other than those in a term."""
    match term.scope:
        case "STORE_ATTR" if code.co_name == "__init__" and _is_self(before, code):
            return ["__setattr__"]  # It fills a new object.
        case "STORE_ATTR" | "DELETE_ATTR":
            return [term.root, "__setattr__", "__delattr__"]
        case "LOAD_ATTR" | "LOAD_METHOD" | "LOAD_SUPER_ATTR" | "IMPORT_FROM":
            return [term.root]
        case "COMPARE_OP" if term.root in ("==", "!="):
            return ["__eq__"] if before.scope != "constant" or before.attributes else []
        case "CONTAINS_OP":
            return ["__eq__"]
        case "FORMAT_VALUE" | "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC" | "CONVERT_VALUE":
            return ["__repr__"]
        case "BINARY_OP" if term.root in _REMAINDERS:  # As in "%s" % x.
            return ["__repr__"]
        case "IS_OP" if before.scope != "constant":
            return [IDENTITY]
        case "IS_OP" if type(before.root) is bool:
            return [TRUTH]
        case "MATCH_CLASS":
            return ["__dict__", TYPE]
        case "global" if term.root in ("isinstance", "hasattr", "type"):
            return [TYPE]
        case "constant" if type(term.root) is str and "{" in term.root:
            return re.findall(r"\.(\w+)", term.root)  # As in "{0.name}".format(x).
    return []


def _is_self(term: Term, code: CodeType) -> bool:
    return term.scope == "local" and not term.attributes and (term.root,) == code.co_varnames[:1]

"""What a function leads to: its globals, cells, defaults and imports."""

import sys
from collections import deque
from importlib.util import resolve_name
from itertools import starmap
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from autograd_mini.jit.watch import libraries, probes, purity
from autograd_mini.jit.watch.mentions import Term, mentions
from autograd_mini.jit.watch.probes import ABSENT, Label
from autograd_mini.jit.watch.purity import is_library
from autograd_mini.jit.watch.walk import MAX_FUNCTIONS, OUTSIDE, Walk

_NAMED_BY_ARGUMENT = (getattr, hasattr, setattr, delattr)


def function(walk: Walk, f: FunctionType, label: Label) -> None:
    cells = dict(zip(f.__code__.co_freevars, f.__closure__ or (), strict=True))
    if is_library(f.__globals__.get("__name__")) and f.__code__.co_filename != "<string>":
        if "<locals>" in f.__qualname__ or purity.wraps_users_code(f):
            held = [probes.SLOT.read(cell, CellType.cell_contents) for cell in cells.values()]
            walk.reach_all([*held, *vars(f).values()], label)
        library_function(walk, f, label)
        return
    walk.spend(1, MAX_FUNCTIONS, "functions", label)
    code = walk.field(f, FunctionType, "__code__", "code of", label)
    for name in ("__defaults__", "__kwdefaults__"):
        if getattr(f, name):
            walk.reach(walk.field(f, FunctionType, name, "defaults of", label), label)
    walk.namespace(vars(f), label)
    found, file = mentions(code), code.co_filename
    for name, line in found.attributes.items():
        walk.mention([name], f"{file}:{line}")
    named: list[tuple[object, Term]] = []
    for term in found.variables:
        label = Label(term.root, f"{file}:{term.line}")
        if term.scope == "global":
            x = walk.probe(probes.ENTRY, f.__globals__, term.root, "global", label)
            if x is ABSENT:
                builtins = f.__builtins__  # type: ignore[attr-defined, unused-ignore]
                x = builtins.get(term.root, ABSENT)
                if type(x) not in (type, BuiltinFunctionType):  # Someone has put it there.
                    walk.probe(probes.ENTRY, builtins, term.root, "global", label)
                elif term.root in libraries.REPLACED:
                    walk.replaced += [] if term.is_called else [(x, label)]
                    continue
            if x is globals:
                walk.reach(f.__globals__, label)
            named.append((_term(walk, x, term, label), term))
        elif term.root in cells and term.root != "__class__":
            x = walk.field(cells[term.root], CellType, "cell_contents", "variable", label)
            named.append((_term(walk, x, term, label), term))
    if any(x is type for x, _ in named) and any(starmap(_is_a_numbers_type, named)):
        walk.refuse("a test of type() for a number's type (use isinstance)", label)
    for name, line in found.imports:
        if package := f.__globals__.get("__package__"):
            name = resolve_name(name, package)
        for each in (name, name.partition(".")[0]):
            label = Label(each, f"{file}:{line}")
            walk.reach(walk.probe(probes.ENTRY, sys.modules, each, "module", label), label)


def _is_a_numbers_type(x: object, term: Term) -> bool:
    """`isinstance` takes a stand-in for the number that it stands for, but `type` cannot."""
    is_named = term.arguments is None and not term.is_only_tested
    return is_named and any(x is kind for kind in (float, int, bool, np.float64, np.ndarray))


def _term(walk: Walk, x: Any, term: Term, label: Label) -> object:
    """Follow a variable, whose value is x, through the modules in `x.a.b`. Returns that."""
    rest = deque(term.attributes)
    while rest and issubclass(type(x), ModuleType):
        module, name = x, rest.popleft()
        label = Label(f"{label.name}.{name}", label.place)
        if is_library(module.__name__):
            x = getattr(module, name, ABSENT)  # NumPy and SciPy load their parts late.
            if name in ("stdout", "stderr"):
                stream(walk)
                return None
            if name in vars(module):
                walk.probe(probes.ENTRY, vars(module), name, "attribute", label)
        elif (x := walk.probe(probes.ENTRY, vars(module), name, "attribute", label)) is ABSENT:
            x = module  # Its __getattr__ may answer.
            break
    _follow(walk, x, term, label, is_whole=not rest)
    return x


def _follow(walk: Walk, x: object, term: Term, label: Label, *, is_whole: bool) -> None:
    """`is_whole` says that no attribute follows x in the term."""
    first, second = [*(term.arguments or []), None, None][:2]
    if term.is_only_tested and is_whole and type(x) is type:
        return None
    if is_whole and first and not second and libraries.makes_generator(x):
        if first.scope == "constant" and first.root is not None:
            return walk.reach(x.__init__ if isinstance(x, type) else None, label)  # type: ignore[misc]
        if first.attributes or first.scope in ("global", "cell"):
            return walk.seeds.append(([first.root, *first.attributes][-1], label))
    is_literal = second and second.scope == "constant" and not second.attributes
    if second and is_literal and any(x is each for each in _NAMED_BY_ARGUMENT):
        return walk.mention([str(second.root), "__setattr__"], label.place)
    return walk.reach(x, label)


def stream(walk: Walk) -> None:
    """A file that is open for writing may be given to `print`, whose use a recording notices."""
    for name in ("write", "writelines", "buffer", "seek", "tell", "truncate", "close"):
        walk.offer(name, OUTSIDE, None, "a file")


def library_function(walk: Walk, f: object, label: Label) -> None:
    name = getattr(f, "__name__", "")
    walk.refuse(purity.complaint(f), label)
    walk.note_library(module := getattr(f, "__module__", None))
    if name in libraries.SEEDING and str(module).startswith("numpy.random"):
        walk.generator(libraries.global_generators()["numpy.random"], label, walk.probes)
    walk.mention(libraries.FUNCTION_USES.get(name, ()), label.place)
    walk.reach_all(libraries.hidden_state(f), label)


def bound_method(walk: Walk, method: Any, label: Label) -> None:
    owner, name = method.__self__, getattr(method, "__name__", "")
    if type(method) is MethodType:
        walk.reach(method.__func__, label)
    if isinstance(owner, libraries.GENERATORS):
        if name in libraries.SEEDING:
            walk.generator(owner, label, walk.probes)
        if any(owner is shared for shared in libraries.global_generators().values()):
            walk.watch_draws()
            for probe in walk.traces_of_use:
                if probe.holder is owner and not probe.label.place:
                    probe.label = Label(probe.label.name, label.place)
            return
    elif owner is None or isinstance(owner, ModuleType):
        if not is_library(method.__module__ or getattr(owner, "__name__", "builtins")):
            walk.refuse("compiled code, whose state cannot be seen,", label)
        library_function(walk, method, label)
        return
    walk.mention([name], label.place)
    walk.reach(owner, label)

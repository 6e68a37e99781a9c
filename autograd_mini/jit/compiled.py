"""`compile`: the same function, as machine code."""

import ctypes
import math
import re
import struct
import sys
import threading
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from typing import Any

import numpy as np

from autograd_mini.engine import Value
from autograd_mini.engine.tracing import TraceError
from autograd_mini.engine.transforms import is_nested
from autograd_mini.jit import graph, layouts, machine
from autograd_mini.jit.ir import INT, POINTER, Function, Module
from autograd_mini.jit.layouts import Layout, of_argument
from autograd_mini.jit.lower import Place, Routine

_STEPS_PER_CALL = 5_000_000  # map() returns to Python this often, so that Ctrl-C is heard.
_CACHED_PROGRAMS = 64
_NO_KEYWORDS = (dict, ())


def compile(f: Callable[..., Any]) -> "Compiled":
    """`f` as machine code: traced and compiled once for each shape of its arguments."""
    if not callable(f):
        raise TypeError(f"compile takes a function, not a {type(f).__name__}")
    return f if isinstance(f, Compiled) else Compiled(f)


class Compiled:
    """Call it as you would the function, or call `map` on many points."""

    def __init__(self, f: Callable[..., Any]) -> None:
        update_wrapper(self, f, updated=())
        self._function = f
        self._programs: dict[tuple[Layout, ...], _Program] = {}
        self._lock = threading.RLock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_nested():  # Someone is differentiating or tracing through this call.
            return self._function(*args, **kwargs)
        numbers: list[bytes] = []
        try:
            key = (of_argument(kwargs, numbers) if kwargs else _NO_KEYWORDS,)
            for x in args:
                key += (of_argument(x, numbers),)  # type: ignore[assignment]
        except layouts.HoldsValueError:
            return self._function(*args, **kwargs)
        return (self._programs.get(key) or self._trace(key)).call(numbers)

    def map(self, *points: Any) -> Any:
        """f at many points, several at a time. Each argument and result has a row for each point.

        A plain number is shared by all the points.
        """
        columns = [layouts.float_array(argument) for argument in points]
        counts = {len(column) for column in columns if column.ndim}
        if len(counts) != 1:
            raise ValueError(
                "map takes an array for each argument, all with one row for each point, "
                f"but got shapes {[column.shape for column in columns]}"
            )
        [count] = counts
        shapes = [column.shape[1:] for column in columns]
        key = (_NO_KEYWORDS, *[(np.ndarray, shape, float) if shape else float for shape in shapes])
        flat = [
            np.broadcast_to(column, (count, *shape)).reshape(count, math.prod(shape))
            for column, shape in zip(columns, shapes, strict=True)
        ]
        program = self._trace(key)
        if program.closed_over and is_nested():
            raise TypeError("map would drop the gradient of a Value; call the function itself")
        return program.map(np.ascontiguousarray(np.hstack(flat) if flat[1:] else flat[0]))

    def _trace(self, key: tuple[Layout, ...]) -> "_Program":
        with self._lock:
            if key not in self._programs:
                self._programs[key] = _Program(self._function, (tuple, None, *key))
                if len(self._programs) > _CACHED_PROGRAMS:
                    del self._programs[next(iter(self._programs))]
            return self._programs[key]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else partial(self, instance)

    def __reduce__(self) -> Any:
        # As a decorator, this has taken the function's name, so pickle must find it by that name.
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Compiled, (self._function,)


class _Program:
    """A function traced for one layout of its arguments. Each form is compiled at first use."""

    def __init__(self, f: Callable[..., Any], arguments: Layout) -> None:
        def run(*inputs: Value) -> list[Any]:
            kwargs, *args = filled = layouts.fill(arguments, iter(inputs))
            before = layouts.contents(filled)
            outputs: list[Any] = []
            self.result = layouts.of_result(f(*args, **kwargs), outputs)
            if list(map(id, layouts.contents(filled))) != list(map(id, before)):
                raise TraceError(
                    "cannot compile a function that changes its arguments in place, as x += 1 "
                    "does to an array; work on a copy, and return it"
                )
            return outputs

        self.arity = layouts.size(arguments)
        try:
            self.graph, self.closed_over = graph.trace(run, self.arity)
        except (TypeError, IndexError) as error:
            if not re.search("as an integer|indices must be|valid indices", str(error)):
                raise
            raise TraceError(
                "every number passed to a compiled function is traced, so it cannot be a count "
                "or an index; close over it, or fix it with functools.partial"
            ) from error
        self.width = len(self.graph.outputs)
        self.buffer = ctypes.c_double * self.width
        self.read = layouts.reader(self.result, many=False)

    def call(self, numbers: list[bytes]) -> Any:
        function, scratch = self._for_one_point
        if self.closed_over:
            numbers.append(self._closed_over_now())
        out = self.buffer()
        function(b"".join(numbers), out, scratch and scratch())
        return self.read(out)

    def map(self, points: Any) -> Any:
        function, scratch_size, lanes = self._for_many_points
        count, shared, scratch = len(points), self._closed_over_now(), np.empty(scratch_size)
        whole = count - count % lanes
        slab = lanes * (1 + _STEPS_PER_CALL // (len(self.graph.steps) + 1) // lanes)
        parts = {start: points[start : min(start + slab, whole)] for start in range(0, whole, slab)}
        if whole < count:
            parts[whole] = np.resize(points[whole:], (lanes, self.arity))
        out = np.empty((whole + lanes, self.width))
        for start, part in parts.items():
            function(part.ctypes, shared, out[start:].ctypes, scratch.ctypes, len(part))
        return layouts.reader(self.result, many=True)(out[:count])

    def _closed_over_now(self) -> bytes:
        return struct.pack(f"{len(self.closed_over)}d", *[x._number for x in self.closed_over])

    @cached_property
    def _for_one_point(self) -> tuple[Any, Any]:
        sources = [Place(0, i) for i in range(self.arity + len(self.closed_over))]
        routine = Routine(self.graph, sources, [Place(1, i) for i in range(self.width)], lanes=1)
        main = Function(Module(), "main", [POINTER] * 3)
        routine.emit(main, main.arguments[:2], main.arguments[2])
        # With no declared types, ctypes passes bytes, arrays and None as pointers, and faster.
        function = machine.Code(main.module, machine.host()).function("main")
        return function, ctypes.c_double * routine.scratch_size if routine.scratch_size else None

    @cached_property
    def _for_many_points(self) -> tuple[Any, int, int]:
        target = machine.host()
        sources = [Place(0, i, stride=self.arity) for i in range(self.arity)]
        sources += [Place(1, i, stride=0) for i in range(len(self.closed_over))]
        targets = [Place(2, i, stride=self.width) for i in range(self.width)]
        routine = Routine(self.graph, sources, targets, target.lanes)
        main = Function(Module(), "main", [POINTER] * 4 + [INT])
        points, shared, out, scratch, count = main.arguments
        with main.loop(count, target.lanes) as row:
            pointers = [points.at(row * self.arity), shared, out.at(row * self.width)]
            routine.emit(main, pointers, scratch)
        types = [ctypes.c_void_p] * 4 + [ctypes.c_int64]
        function = machine.Code(main.module, target).function("main", *types)
        return function, routine.scratch_size, target.lanes

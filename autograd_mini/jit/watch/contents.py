"""Compare an array with its snapshot. For a large one, that can be half of a call's time."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd_mini.jit import pool
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.llvm.ir import INT, POINTER, Function, Module

_BYTES_PER_THREAD = 2**21  # Fewer are compared before another thread wakes.


def is_same_array(holder: object, seen: tuple[object, ...], raw: bytes) -> bool:
    """`raw` has the bytes in C order; those of objects are their addresses."""
    array, (shape, dtype, _) = np.asarray(holder), seen
    if array.shape != shape or array.dtype is not dtype:
        return False
    if not array.flags.c_contiguous:
        return raw == array.tobytes()
    shares = len(raw) // _BYTES_PER_THREAD
    if shares < 2 or (shares := min(shares, pool.available())) < 2:
        return raw.startswith(array)  # type: ignore[arg-type]
    return _is_same_in_shares(array, np.frombuffer(raw, np.uint8), shares)


def _is_same_in_shares(array: NDArray[Any], raw: NDArray[np.uint8], shares: int) -> bool:
    differs, jobs = _comparer(), pool.Jobs()

    def share_differs(i: int) -> int:
        start, stop = (k * len(raw) // shares for k in (i, i + 1))
        words = np.array([array.ctypes.data + start, raw.ctypes.data + start, stop - start])
        return differs(words.ctypes.data)

    for i in range(1, shares):
        jobs.submit(share_differs, i)
    own = share_differs(0)
    jobs.wait()
    return not (own or any(jobs.statuses))


@cache
def _comparer() -> machine.Entry:
    """memcmp, given the address of its arguments. Unlike `==` on bytes, it lets go of the GIL."""
    function = Function(Module(), "differs", [POINTER])
    [words] = function.arguments
    arguments = [words.word(0, POINTER), words.word(1, POINTER), words.word(2)]
    function.result = function.call("memcmp", arguments, "i32").convert("sext", INT)
    return machine.Code(function.module, machine.host()).function("differs")

"""Compare lists by the addresses of their items, at the speed of memcmp.

`==` will not do, since it takes 1 for 1.0 and one Value for another, and `is` in a loop costs
forty times as much. The routine keeps the GIL, so no list can move while it is being read.
"""

import ctypes
from collections.abc import Callable
from functools import cache

from autograd_mini.jit.llvm import machine

# A list is an object's header, a length and a pointer to the items: CPython's PyListObject.
_IR = f"""
%list = type {{ [{object.__basicsize__} x i8], i64, ptr }}
declare i32 @memcmp(ptr, ptr, i64)

define i64 @first_unlike(ptr %pairs, i64 %start) {{
entry:
  %header = load %list, ptr %pairs
  %count = extractvalue %list %header, 1
  %lists = extractvalue %list %header, 2
  br label %next
next:
  %i = phi i64 [%start, %entry], [%after, %items]
  %more = icmp slt i64 %i, %count
  br i1 %more, label %lengths, label %none
lengths:
  %a.slot = getelementptr ptr, ptr %lists, i64 %i
  %b.slot = getelementptr ptr, ptr %a.slot, i64 1
  %a.address = load ptr, ptr %a.slot
  %b.address = load ptr, ptr %b.slot
  %a = load %list, ptr %a.address
  %b = load %list, ptr %b.address
  %a.length = extractvalue %list %a, 1
  %b.length = extractvalue %list %b, 1
  %as.long = icmp eq i64 %a.length, %b.length
  br i1 %as.long, label %items, label %found
items:
  %a.items = extractvalue %list %a, 2
  %b.items = extractvalue %list %b, 2
  %bytes = mul i64 %a.length, 8
  %order = call i32 @memcmp(ptr %a.items, ptr %b.items, i64 %bytes)
  %alike = icmp eq i32 %order, 0
  %after = add i64 %i, 2
  br i1 %alike, label %next, label %found
found:
  ret i64 %i
none:
  ret i64 -1
}}
"""


@cache
def comparer() -> Callable[[list[list[object]], int], int]:
    """`first_unlike([a, copy of a, b, copy of b, ...], start)`: a list's position, or else -1."""
    routine = machine.Code(_IR, machine.host()).function("first_unlike")
    signature = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.py_object, ctypes.c_int64)
    return ctypes.cast(routine, signature)  # type: ignore[arg-type]

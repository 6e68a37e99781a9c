"""Products, differences and integrals. Each element of a product is one `dot` node."""

import operator
import string
from functools import partial
from typing import Any

import numpy as np

from autograd_mini.arrays.array import UnsupportedError, as_array, built, kind_of, settled
from autograd_mini.arrays.dispatch import implements
from autograd_mini.arrays.reductions import Row, axes_of, lanes
from autograd_mini.engine import table

product = partial(implements, "Products and differences")


def _inner(kind: type, row: Row, column: Row) -> Any:
    if kind is np.float64:
        return table.dot(*row, *column)
    return sum(map(operator.mul, row, column), np.int64(0))


@product("tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = as_array(a), as_array(b)
    ours, theirs = axes if np.iterable(axes) else (list(range(-axes, 0)), list(range(axes)))
    ours, theirs, kind = axes_of(a, ours), axes_of(b, theirs), kind_of(a, b)
    if [a.shape[axis] for axis in ours] != [b.shape[axis] for axis in theirs]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not fit together in this product")
    (height, rows), (width, columns) = lanes(a, ours, kind), lanes(b, theirs, kind)
    kept = list(columns)
    if a.ndim == 1 and b.ndim > 1:  # The compiler looks for dot(*a matrix's row, *a vector).
        return built(height + width, kind, (_inner(kind, c, r) for r in rows for c in kept))
    return built(height + width, kind, (_inner(kind, r, c) for r in rows for c in kept))


@product("dot")
def dot(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b


@product("inner")
def inner(a: Any, b: Any) -> Any:
    return tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else dot(a, b)


@product("vdot")
def vdot(a: Any, b: Any) -> Any:
    return dot(as_array(a).ravel(), as_array(b).ravel())


@product("matmul")
def matmul(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if not (a.ndim and b.ndim):
        raise ValueError("@ takes vectors and matrices; to scale by a number, use *")
    if a.ndim == 1 or b.ndim <= 2:
        return dot(a, b)
    return einsum("...ij,...jk->...ik", a, b, _stretches=False)


@product("einsum")
def einsum(subscripts: Any, *arrays: Any, optimize: Any = False, _stretches: bool = True) -> Any:
    if not isinstance(subscripts, str):
        raise UnsupportedError("with lists for subscripts")
    arrays = tuple(map(as_array, arrays))
    # NumPy checks the subscripts, on arrays that cost nothing.
    np.einsum(subscripts, *(np.zeros([min(n, 1) for n in x.shape]) for x in arrays))
    terms, wanted = _spelled_out(subscripts, [x.ndim for x in arrays])
    held = [_without_repeats(term, x) for term, x in zip(terms, arrays, strict=True)]
    term, result = held[0]
    for k, (other, factor) in enumerate(held[1:], 2):
        needed = wanted + "".join(later for later, _ in held[k:])
        term, result = _contracted(term, result, other, factor, needed, _stretches)
    if unwanted := tuple(k for k, letter in enumerate(term) if letter not in wanted):
        result = as_array(np.sum(result, unwanted)).astype(kind_of(result))
    term = "".join(letter for letter in term if letter in wanted)
    return result.transpose([term.index(letter) for letter in wanted])[()]


for _name, _subscripts in {
    "vecdot": "...i,...i->...", "matvec": "...ij,...j->...i", "vecmat": "...i,...ij->...j",
}.items():  # fmt: skip
    product(_name)(partial(einsum, _subscripts, _stretches=False))


def _spelled_out(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """A letter for every axis of each operand, and of the result."""
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    spare = "".join(sorted(set(string.ascii_letters) - set(given)))[: max(hidden)]
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    terms = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, hidden, strict=True)]
    return terms, wanted.replace("...", spare)


def _without_repeats(term: str, array: Any) -> tuple[str, Any]:
    for letter in dict.fromkeys(term):
        while (first := term.find(letter)) != (last := term.rfind(letter)):
            if array.shape[first] != array.shape[last]:
                raise ValueError(f"the axes named {letter} have different lengths")
            array = np.diagonal(array, 0, first, last)
            term = term[:first] + term[first + 1 : last] + term[last + 1 :] + letter
    return term, array


def _contracted(
    ours: str, a: Any, theirs: str, b: Any, needed: str, stretches: bool
) -> tuple[str, Any]:
    letters = sorted(dict.fromkeys(ours + theirs), key=lambda letter: letter not in needed)
    kept, kind = "".join(letter for letter in letters if letter in needed), kind_of(a, b)

    def aligned(term: str, array: Any) -> Any:
        ordered = array.transpose([term.index(letter) for letter in letters if letter in term])
        return ordered[(*(slice(None) if letter in term else None for letter in letters), ...)]

    left, right = aligned(ours, a), aligned(theirs, b)
    if not stretches and left.shape[len(kept) :] != right.shape[len(kept) :]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not fit together in this product")
    summed = list(range(len(kept), len(letters)))
    (shape, rows), (_, columns) = (lanes(x, summed, kind) for x in np.broadcast_arrays(left, right))
    return kept, as_array(built(shape, kind, map(partial(_inner, kind), rows, columns)))


@product("trace")
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1)


@product("diff")
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if (n := settled(n)) < 0:
        raise ValueError(f"the order of a difference must be 0 or more but is {n}")
    rows = np.moveaxis(as_array(a), axis, 0)
    if n and (prepend is not None or append is not None):
        parts = [as_array(x) for x in (prepend, a, append) if x is not None]
        edge = (1, *rows.shape[1:])
        rows = np.concatenate(
            [np.moveaxis(x, axis, 0) if x.ndim else np.broadcast_to(x, edge) for x in parts]
        )
    for _ in range(n):
        rows = rows[1:] != rows[:-1] if kind_of(rows) is np.bool_ else rows[1:] - rows[:-1]
    return np.moveaxis(rows, 0, axis)


@product("ediff1d")
def ediff1d(ary: Any) -> Any:
    return diff(np.ravel(ary))


@product("trapezoid trapz")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights = np.moveaxis(as_array(y), axis, -1)
    if x is not None:
        dx = diff(x) if np.ndim(x) == 1 else np.moveaxis(diff(x, axis=axis), axis, -1)
    return np.sum(dx * (heights[..., 1:] + heights[..., :-1]) / 2.0, -1)


@product("gradient")
def gradient(f: Any, *spacings: Any, axis: Any = None) -> Any:
    f = as_array(f)
    axes = axes_of(f, axis)
    steps = spacings if len(spacings) == len(axes) else (spacings or (1.0,)) * len(axes)
    slopes = [_slopes(f * 1.0, axis, step) for axis, step in zip(axes, steps, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(f: Any, axis: int, spacing: Any) -> Any:
    f = np.moveaxis(f, axis, -1)
    if f.shape[-1] < 2 or np.shape(spacing) not in ((), f.shape[-1:]):
        raise ValueError("gradient needs two points or more, and one spacing or a place for each")
    widths = diff(spacing) * 1.0 if np.ndim(spacing) else spacing
    sides = diff(f) / widths
    if np.ndim(spacing):
        before, after = widths[:-1], widths[1:]
        middle = (sides[..., :-1] * after + sides[..., 1:] * before) / (before + after)
    else:
        middle = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing)
    return np.moveaxis(np.concatenate([sides[..., :1], middle, sides[..., -1:]], -1), -1, axis)


@implements("Reductions", "cov")
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    parts = [as_array(x) for x in (m, y) if x is not None]
    rows = np.vstack([x if rowvar or x.ndim < 2 else x.T for x in parts])
    centred = rows - np.mean(rows, 1, keepdims=True)
    freedom = rows.shape[1] - ((not bias) if ddof is None else ddof)
    return np.squeeze(centred @ centred.T / max(freedom, 0.0))[()]


@implements("Reductions", "corrcoef")
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = cov(x, y, rowvar)
    if not np.ndim(covariance):
        return covariance / covariance
    spread = np.sqrt(np.diagonal(covariance))
    return np.clip(covariance / spread[:, None] / spread, -1.0, 1.0)

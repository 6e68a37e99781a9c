"""Products, differences and integrals. Every sum of products is one matrix product."""

import math
import string
from functools import partial
from typing import Any

import numpy as np

from autograd_mini.arrays.arithmetic import Product, SparseProduct
from autograd_mini.arrays.convolution import FULL, VALID
from autograd_mini.arrays.dispatch import implements
from autograd_mini.arrays.operands import UnsupportedError, as_array, settled
from autograd_mini.arrays.reductions import axes_of
from autograd_mini.engine import tracing

product = partial(implements, "Products and differences")
PRODUCT = Product()
_MOST_FUSED_TAPS = 32


@product("matmul")
def matmul(a: Any, b: Any) -> Any:
    if hasattr(a, "tocsr"):
        return _sparse(a, b := as_array(b), -min(b.ndim, 2))
    if hasattr(b, "tocsr"):
        return _sparse(b.T, as_array(a), -1)
    a, b = as_array(a), as_array(b)
    if not (a.ndim and b.ndim):
        raise ValueError("@ takes vectors and matrices; to scale by a number, use *")
    if a.ndim == 1 < b.ndim:
        a, b = b.swapaxes(-1, -2), a
    if a.ndim > 2 >= b.ndim:  # One large product is quicker than a stack of small ones.
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return PRODUCT(rows, b).reshape(a.shape[:-1] + b.shape[1:])
    return PRODUCT(a, b)


def _sparse(matrix: Any, x: Any, axis: int) -> Any:
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or not x.ndim:
        raise UnsupportedError(f"of a sparse {matrix.ndim}-d array of {matrix.dtype}")
    matrix = matrix.copy() if matrix.format in ("csr", "csc") else matrix.tocsr()
    return SparseProduct(matrix, axis)(x)


@product("tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = as_array(a), as_array(b)
    ours, theirs = axes if np.iterable(axes) else (list(range(-axes, 0)), list(range(axes)))
    ours, theirs = axes_of(a, ours), axes_of(b, theirs)
    if [a.shape[axis] for axis in ours] != [b.shape[axis] for axis in theirs]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not fit together in this product")
    letters = iter(string.ascii_letters)
    left, right = ([next(letters) for _ in x.shape] for x in (a, b))
    for i, j in zip(ours, theirs, strict=True):
        right[j] = left[i]
    needed = "".join(letter for letter in left + right if (left + right).count(letter) == 1)
    return _contracted("".join(left), a, "".join(right), b, needed, stretches=False)[1][()]


@product("dot")
def dot(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if not (a.ndim and b.ndim):
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@product("inner")
def inner(a: Any, b: Any) -> Any:
    return tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else dot(a, b)


product("vdot")(lambda a, b: dot(as_array(a).ravel(), as_array(b).ravel()))
product("outer")(lambda a, b: as_array(a).ravel()[:, None] * as_array(b).ravel())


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
    term, result = _summed(term, result, wanted)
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


def _summed(term: str, array: Any, needed: str) -> tuple[str, Any]:
    if unwanted := tuple(k for k, letter in enumerate(term) if letter not in needed):
        array = as_array(np.sum(array, unwanted)).astype(array.dtype, copy=False)
    return "".join(letter for letter in term if letter in needed), array


def _contracted(
    ours: str, a: Any, theirs: str, b: Any, needed: str, stretches: bool
) -> tuple[str, Any]:
    """The product of two operands, added up along the letters that are not needed."""
    (ours, a), (theirs, b) = _summed(ours, a, needed + theirs), _summed(theirs, b, needed + ours)
    lengths = dict(zip(ours, a.shape, strict=True)), dict(zip(theirs, b.shape, strict=True))
    shared = [letter for letter in ours if letter in theirs]
    stack, inner = ([c for c in shared if (c in needed) == is_kept] for is_kept in (True, False))
    left, right = ([c for c in term if c not in shared] for term in (ours, theirs))
    if not stretches and any(lengths[0][c] != lengths[1][c] for c in inner):
        raise ValueError(f"shapes {a.shape} and {b.shape} do not fit together in this product")
    size = lengths[0] | lengths[1]
    size |= {c: np.broadcast_shapes(lengths[0][c], lengths[1][c])[0] for c in shared}

    def matrices(term: str, x: Any, *groups: list[str]) -> Any:
        letters = [c for group in (stack, *groups) for c in group]
        x = x.transpose([term.index(c) for c in letters])
        x = (
            x
            if x.shape == (shape := tuple(size[c] for c in letters))
            else np.broadcast_to(x, shape)
        )
        return x.reshape(*shape[: len(stack)], *[math.prod(size[c] for c in g) for g in groups])

    a, b = matrices(ours, a, left, inner), matrices(theirs, b, inner, right)
    if not inner:
        result = a * b
    else:  # A stack of single dots is no work for a matrix product.
        result = a @ b if left or right else np.sum(a[..., 0, :] * b[..., 0], -1)
    letters = stack + left + right
    return "".join(letters), as_array(result).reshape([size[c] for c in letters])


@product("kron")
def kron(a: Any, b: Any) -> Any:
    rank = max(np.ndim(a), np.ndim(b))
    ours, theirs = ((1,) * (rank - np.ndim(x)) + np.shape(x) for x in (a, b))
    left = as_array(a).reshape([k for n in ours for k in (n, 1)])
    result = left * as_array(b).reshape([k for n in theirs for k in (1, n)])
    return result.reshape(np.multiply(ours, theirs).tolist()) if rank else result


@product("cross")
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Any:
    np.cross(np.zeros(np.shape(a)), np.zeros(np.shape(b)), axisa, axisb, axisc, axis)
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = np.moveaxis(as_array(a), axisa, 0), np.moveaxis(as_array(b), axisb, 0)

    def term(i: int, j: int) -> Any:
        return a[i] * b[j] if i < len(a) and j < len(b) else 0

    parts = [term(i, j) - term(j, i) for i, j in ((1, 2), (2, 0), (0, 1))]
    return parts[2] if len(a) == len(b) == 2 else np.moveaxis(np.stack(parts), 0, axisc)


@product("polyval")
def polyval(p: Any, x: Any) -> Any:
    x = x if np.isscalar(x) else as_array(x)
    result = np.zeros(np.shape(x), int)[()]
    for coefficient in as_array(p):
        result = result * x + coefficient
    return result


@product("vander")
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:  # noqa: N803
    x, powers = as_array(x), np.arange(len(x) if N is None else settled(N))
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence")
    return x[:, None] ** (powers if increasing else powers[::-1])


@product("convolve")
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    size = len(np.convolve(np.zeros(np.shape(a)), np.zeros(np.shape(v)), mode))
    short, long = sorted((x if x.ndim else x.ravel() for x in map(as_array, (v, a))), key=len)
    first = (len(long) + len(short) - 1 - size) // 2
    if not tracing.current.get() or len(short) > _MOST_FUSED_TAPS:
        return VALID(long, short) if first == len(short) - 1 else FULL(long, short)[first:][:size]
    result = 0  # Shifted copies compile to one loop with what is near them.
    for k, weight in enumerate(short):
        start, stop = max(k, first), min(k + len(long), first + size)
        gaps = np.zeros(start - first, int), np.zeros(first + size - stop, int)
        result = result + np.concatenate([gaps[0], weight * long[start - k : stop - k], gaps[1]])
    return result


@product("correlate")
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = as_array(a), as_array(v)
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]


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
        rows = rows[1:] != rows[:-1] if rows.dtype == bool else rows[1:] - rows[:-1]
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

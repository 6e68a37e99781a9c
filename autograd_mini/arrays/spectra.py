"""Eigenvalues of symmetric matrices, and singular values, with their vectors.

The usual rules divide by the gaps between the values, so they fail where some are repeated. There,
the function as a whole may still be smooth:

- If it treats the repeated values alike, or its inputs cannot split them, they share evenly.
- If it does not depend on which vectors were chosen for them, the rule is 0/0, and l'Hôpital's rule
  gives the limit, from the function's second derivative by the values. The values may then have
  unlike gradients, as in a function of the matrix, if those turn with the vectors as the diagonal
  of one matrix does.

Otherwise there is no slope, and the gradient is NaN.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd_mini.arrays.flows import Array, Floats, Flow, ReverseOnlyError, Visit, shape_of
from autograd_mini.arrays.linalg import from_lower, lapack, linalg, mirrored, turned
from autograd_mini.arrays.operands import as_array, as_floats, node_of, numbers_of, settled
from autograd_mini.arrays.sweeps import Sweep
from autograd_mini.engine import Value, functions, graph, tracing
from autograd_mini.engine.fields import ARGUMENT
from autograd_mini.engine.structure import holds_value
from autograd_mini.engine.sweeps import nodes_between

_EPSILON = np.finfo(float).eps


class _Gaps:
    """Between each two of the values: (i, j) is valueⱼ − valueᵢ."""

    def __init__(self, values: Array) -> None:
        self.values, self.count = values, values.shape[-1]
        self.gaps = values[..., None, :] - values[..., :, None]
        sizes, widths = abs(numbers_of(values)), abs(numbers_of(self.gaps))
        noise = 8 * self.count * _EPSILON * np.max(sizes, -1, keepdims=True)[..., None]
        others = ~np.eye(self.count, dtype=bool)
        self.is_tie = (widths <= noise) & others
        self.is_near = (widths <= noise + 1e-7 * sizes[..., None]) & others

    def shared(self, at: Visit, up: Array, change: Callable[[Any], Any], ratios: Array) -> Array:
        """The gradient by the values, with that of repeated ones shared.

        change(a tangent of the matrix) is that tangent in the basis of the vectors.
        """
        if not np.any(self.is_tie):
            return up
        if at.memo is ReverseOnlyError:
            raise ReverseOnlyError
        is_tie, weights = self.is_tie, numbers_of(up)
        unlike = abs(weights[..., None, :] - weights[..., None]) > 1e-6 * abs(weights).max()
        if not (is_unlike := (is_tie & unlike).any(-1)).any():
            return up
        _require_the_graph(at)
        if ratios is not None and self._turn_as_a_diagonal(at, weights, numbers_of(ratios)):
            return up
        motion = change(_a_tangent_of(at.node.inputs[0]))
        own = np.diagonal(motion, axis1=-2, axis2=-1)
        splits = abs(motion) + abs(own[..., None, :] - own[..., None]) > 1e-9 * abs(motion).max()
        groups = is_tie | np.eye(self.count, dtype=bool)
        even = (groups / groups.sum(-1, keepdims=True) @ up[..., None])[..., 0]
        return np.where(is_unlike, even * np.where((is_tie & splits).any(-1), math.nan, 1.0), up)

    def ratios(self, at: Visit, up: Any, twist: Callable[[Any], Array]) -> Array:
        """twist(up) ÷ the gaps, where twist is linear and gives antisymmetric matrices."""
        tops, diagonal = twist(up), np.eye(self.count, dtype=bool)
        if not np.any(self.is_near):
            return tops / np.where(diagonal, math.inf, self.gaps)
        _require_the_graph(at)
        is_near, is_tie, sizes = self.is_near, self.is_tie, abs(numbers_of(tops))
        scale = max(np.max(abs(numbers_of(part))) for part in up)
        is_limit = is_near & (sizes <= 1e-6 * scale)
        ratios = tops / np.where(diagonal | is_limit | is_tie, math.inf, self.gaps)
        limits = np.where(is_limit, self._limits(at, twist), np.where(is_tie, math.nan, 0.0))
        if holds_value(self.values) and (limits != 0).any():  # We lack their own slopes.
            unknown = 0.0 * np.sqrt(self.values - functions.detach(self.values))
            limits = np.where(limits != 0, limits + unknown[..., None], 0.0)
        return ratios + limits

    def _limits(self, at: Visit, twist: Callable[[Any], Array]) -> Any:
        steps = np.arange(1.0, self.count + 1)
        change = _change(at, _adjoint(at), self._move(at, steps, np.zeros((self.count,) * 2)))
        return twist(_parts(at, change)) / (steps - steps[:, None] + np.eye(self.count))

    def _turn_as_a_diagonal(self, at: Visit, up: Floats, ratios: Floats) -> bool:
        """We compare second derivatives, as the vectors of the repeated values turn at random."""
        turn = _antisymmetric(np.random.default_rng(0).normal(size=self.is_tie.shape)) * self.is_tie
        whole = np.where(self.is_tie, ratios, up[..., None] * np.eye(self.count))
        expected = np.diagonal(2 * (turn @ turn @ whole - turn @ whole @ turn), 0, -2, -1)
        adjoint, move = _adjoint(at), self._move(at, 0.0, turn)
        bend = _change(at, _change(at, adjoint, move, is_graph=True), move)
        found = _parts(at, bend + _change(at, adjoint, self._move(at, 0.0, turn @ turn)))
        return np.allclose(found[len(found) - 2], expected, 0, 1e-7 * abs(whole).max())

    def _move(self, at: Visit, steps: Any, turn: Floats) -> Floats:
        """A tangent of (values, vectors), or of (u, values, vt)."""
        found, move = _parts(at, graph.number(at.node)), np.zeros(at.shape)
        if len(found) == 2:
            tangents = steps, found[1] @ turn
        else:
            tangents = found[0] @ turn, steps, turned(turn) @ found[2]  # type: ignore[assignment]
        for part, tangent in zip(_parts(at, move), tangents, strict=True):
            part[...] = tangent
        return move


def _parts(at: Visit, flat: Array) -> Any:
    return graph.operation(at.node).split(flat)  # type: ignore[attr-defined]


def _adjoint(at: Visit) -> Array:
    """The node's, as a function of the node."""
    seeds = at.seeds_of_this_row()
    path = nodes_between([root for root, _ in seeds], [at.node])
    return Sweep(path, [at.node], is_graph=True).back(seeds)[at.node].dense()


def _change(at: Visit, function: Array, move: Floats, *, is_graph: bool = False) -> Array:
    """Of such a function, as the node moves."""
    if not holds_value(function):
        return np.zeros(at.shape)
    end = node_of(function)
    sweep = Sweep(nodes_between([end], [at.node]), [at.node], is_graph=is_graph)
    found = sweep.forward([(at.node, Flow(move, move != 0))])
    return found[end].dense() if end in found else np.zeros(at.shape)


def _require_the_graph(at: Visit) -> None:
    if at.memo is ReverseOnlyError:
        raise ReverseOnlyError
    if tracing.current.get() or not at.seeds:
        raise tracing.TraceError(
            "the slope at repeated eigenvalues or singular values needs the function's whole "
            "graph; take it without ag.compile"
        )


def _a_tangent_of(matrix: Value) -> Any:
    """How the matrix moves when all that is differentiated by moves in some arbitrary way."""
    behind = [x for x in graph.topological_order([matrix]) if graph.varies(x)]
    starts = [
        x
        for x in behind
        if graph.is_leaf(x)
        or (graph.flags(x) & ARGUMENT and not any(graph.flags(y) & ARGUMENT for y in x.inputs))
    ]
    random = np.random.default_rng(0)
    seeds = [(x, Flow(random.uniform(1, 2, shape_of(x) or None))) for x in starts]
    found = Sweep(nodes_between([matrix], starts), starts, is_graph=False).forward(seeds)
    return found[matrix].dense() if matrix in found else np.zeros(shape_of(matrix))


def _antisymmetric(a: Array) -> Array:
    return 0.5 * (a - turned(a))


def _of_eigh(at: Visit, up: Any, a: Array, out: Any) -> tuple[Array]:
    (values, vectors), gaps = out, _Gaps(out[0])

    def change(tangent: Any) -> Any:
        basis = numbers_of(vectors)
        return turned(basis) @ mirrored(tangent) @ basis

    ratios = None
    if at.is_used(values.size, len(at.out)):
        ratios = gaps.ratios(at, up, lambda up: _antisymmetric(turned(vectors) @ up[1]))
    inner = vectors * gaps.shared(at, up[0], change, ratios)[..., None, :]
    inner = inner if ratios is None else inner + vectors @ ratios
    return (from_lower(inner @ turned(vectors)),)


_eigh = lapack(np.linalg.eigh, _of_eigh)


EighResult: Any = type(np.linalg.eigh(np.eye(1)))


@linalg("eigh")
def eigh(a: Any, UPLO: Any = "L") -> Any:  # noqa: N803
    if UPLO.upper() == "L":
        return EighResult(*_eigh(a))
    values, vectors = _eigh(turned(a := as_floats(a)))
    theirs = np.linalg.eigh(settled(numbers_of(a)), UPLO)[1]  # LAPACK chooses other signs.
    return EighResult(
        values, vectors * np.sign(np.sum(theirs * numbers_of(vectors), -2, keepdims=True) + 1e-300)
    )


linalg("eigvalsh")(lambda a, UPLO="L": _eigh(a if UPLO.upper() == "L" else turned(as_array(a)))[0])  # noqa: N803


def _of_svd(at: Visit, up: Any, a: Array, out: Any) -> tuple[Array]:
    (u, sizes, vt), gaps = out, _Gaps(out[1])

    def change(tangent: Any) -> Any:
        own = turned(numbers_of(u)) @ tangent @ turned(numbers_of(vt))
        return own + turned(own)

    def twist(up: Any, sign: float = 1.0) -> Array:
        return _antisymmetric(turned(u) @ up[0] + sign * (vt @ turned(up[2])))

    def over(tops: Array, bottoms: Array) -> Array:
        return np.where((tops == 0) & (bottoms == 0), 0.0, tops / bottoms)

    has_vectors = at.is_used(0, u.size) or at.is_used(u.size + sizes.size, len(at.out))
    ratios = gaps.ratios(at, up, twist) if has_vectors else None
    # Alone, a singular value of 0 is at a kink, as abs is there.
    is_zero = sizes <= 8 * gaps.count * _EPSILON * numbers_of(sizes)[..., :1]
    own = up[1] if has_vectors or holds_value(up[1]) else np.where(is_zero, 0.0, up[1])
    result = u * gaps.shared(at, own, change, ratios)[..., None, :] @ vt
    if not has_vectors:
        return (result,)
    sums = sizes[..., None, :] + sizes[..., None]
    result = result + u @ (ratios + over(twist(up, -1.0), sums)) @ vt
    if a.shape[-2] > gaps.count:
        result = result + over(up[0] - u @ (turned(u) @ up[0]), sizes[..., None, :]) @ vt
    if a.shape[-1] > gaps.count:
        result = result + u @ over(up[2] - (up[2] @ turned(vt)) @ vt, sizes[..., None])
    return (result,)


def svd(a: Any) -> Any:
    return np.linalg.svd(a, full_matrices=False)


_svd = lapack(svd, _of_svd)


SVDResult: Any = type(np.linalg.svd(np.eye(1)))


@linalg("svd")
def _svd_as_asked(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    u, sizes, vt = _svd(a := as_floats(a))
    if not compute_uv or not full_matrices or a.shape[-1] == a.shape[-2]:
        return SVDResult(u, sizes, vt) if compute_uv else sizes
    # The other vectors are any that are at right angles to these. One alone has a slope.
    whole_u, _, whole_vt = np.linalg.svd(settled(numbers_of(a)))
    if a.shape[-2] > a.shape[-1]:
        return SVDResult(_completed(u, whole_u), sizes, vt)
    return SVDResult(u, sizes, turned(_completed(turned(vt), turned(whole_vt))))


def _completed(columns: Array, whole: Any) -> Array:
    rest = whole[..., columns.shape[-1] :]
    rest = rest - columns @ (turned(columns) @ rest)
    if rest.shape[-1] == 1:
        rest = rest / np.sqrt(np.sum(rest * rest, -2, keepdims=True))
    else:
        rest = rest + 0.0 * np.sqrt(rest - functions.detach(rest))  # Their slope is NaN.
    return np.concatenate([columns, rest], -1)


linalg("svdvals")(lambda x: _svd(x)[1])

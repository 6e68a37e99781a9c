"""Any function on floats or arrays, with the gradient or Jacobian that is claimed for it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from autograd_mini.check.directions import FEW, Floats, Members, Partials
from autograd_mini.check.judging import SHARP, Line
from autograd_mini.check.noise import EPSILON
from autograd_mini.check.point import Point
from autograd_mini.engine import structure
from autograd_mini.engine.structure import Layout, Shape
from autograd_mini.engine.value import lift

_ULPS = 8
_REMEMBERED_NUMBERS = 2_000_000


@dataclass
class Claim:
    f: Callable[..., Any]
    grad: Callable[..., Any]
    point: Point
    errors: list[str] = field(default_factory=list)
    """What f and grad raised at the point itself."""

    def __post_init__(self) -> None:
        self.x = np.array(self.point.numbers)
        result = self._at_point("f", self.f)
        if result is None and not self.errors:
            raise TypeError("f returned None; it must return a number or an array of numbers")
        values = np.array(math.nan) if self.errors else _floats(result, "f")
        if not values.size:
            raise ValueError("f returned an empty array, so there is nothing to check")
        self.shape: Shape = values.shape
        self.values = values.ravel()
        result = None if self.errors else self._at_point("grad", self.grad)
        self.jacobian = (
            np.full((values.size, self.x.size), math.nan) if self.errors else self._matrix(result)
        )
        # The outputs share their steps along each input.
        self._stepped = lru_cache(max(256, _REMEMBERED_NUMBERS // values.size))(self._step)

    @property
    def is_by_columns(self) -> bool:
        outputs, inputs = self.jacobian.shape
        return bool(outputs > max(inputs, FEW))

    def partials(self) -> Iterator[Partials]:
        """The Jacobian's rows, or its columns if they are longer."""
        outputs, inputs = self.jacobian.shape
        return (
            map(self._column, range(inputs))
            if self.is_by_columns
            else map(self._row, range(outputs))
        )

    def entry(self, output: int, index: int) -> Line:
        claimed = float(self.jacobian[output, index])

        def probe(x: float) -> tuple[float, float]:
            value = float(self._stepped(index, x)[output])
            return value, _rounding(value) + EPSILON * _finite(abs(x * claimed))

        def claim(x: float) -> tuple[float, float]:
            slope = float(
                self._elsewhere(self.grad, self._matrix, self._with(index, x))[output, index]
            )
            return slope, _rounding(slope)

        x, scale = float(self.x[index]), _finite(abs(claimed))
        return Line(
            probe, x, claimed, scale, SHARP * scale, claimed == 0, True, lambda: cache(claim)
        )

    def beside(self) -> "Claim":
        """The same claim a little way off."""
        numbers = self.x + 0.0137 * np.where(self.x == 0, 1, self.x)
        return Claim(
            self.f, self.grad, Point(self.point.layouts, numbers.tolist(), self.point.names)
        )

    def _row(self, output: int) -> Partials:
        claims = self.jacobian[output]

        def along(members: Members, weights: Floats) -> Line:
            start = self.x[members]
            misplaced = EPSILON * float(np.abs(claims[members] * start).sum())

            @cache
            def probe(t: float) -> tuple[float, float]:
                moved = self.x.copy()
                moved[members] = start + (t - 1) * weights
                value = float(self._values_at(moved)[output])
                return value, _rounding(value) + misplaced

            return _joint(probe, 1.0, claims[members] * weights)

        reaches, noise = np.maximum(np.abs(self.x), 1), _rounding(self.values[output])
        return Partials(
            claims,
            np.abs(claims),
            reaches,
            _finite(noise),
            self.x == 0,
            lambda i: self.entry(output, i),
            along,
        )

    def _column(self, index: int) -> Partials:
        claims = self.jacobian[:, index]
        sizes = np.abs(self.values) + np.abs(np.nan_to_num(claims) * self.x[index])

        def along(members: Members, weights: Floats) -> Line:
            @cache
            def probe(x: float) -> tuple[float, float]:
                values = self._stepped(index, x)[members]
                size = float(np.abs(weights) @ (np.abs(values) + np.abs(x * claims[members])))
                return float(weights @ (values - self.values[members])), _rounding(size)

            return _joint(probe, float(self.x[index]), claims[members] * weights)

        reaches = 1 / np.where(np.isfinite(sizes) & (sizes > 1e-300), sizes, 1)
        apart = (self.values == 0) | ~np.isfinite(self.values)
        return Partials(
            claims,
            np.abs(claims),
            reaches,
            _rounding(1.0),
            apart,
            lambda i: self.entry(i, index),
            along,
        )

    def _with(self, index: int, x: float) -> Floats:
        moved = self.x.copy()
        moved[index] = x
        return moved

    def _step(self, index: int, x: float) -> Floats:
        return self.values if x == self.x[index] else self._values_at(self._with(index, x))

    def _values_at(self, x: Floats) -> Floats:
        values = self._elsewhere(self.f, lambda result: _floats(result, "f").reshape(-1, 1), x)
        return values[:, 0] if len(values) == len(self.values) else self._unknown[:, 0]

    def _call(self, function: Callable[..., Any], x: Floats) -> Any:
        return function(*self.point.floats(x))

    def _at_point(self, name: str, function: Callable[..., Any]) -> Any:
        try:
            return self._call(function, self.x)
        except (ArithmeticError, ValueError) as error:
            self.errors.append(f"{name} raised {type(error).__name__}: {error}")
            return None

    def _elsewhere(
        self, function: Callable[..., Any], read: Callable[[Any], Floats], x: Floats
    ) -> Floats:
        try:
            return read(self._call(function, x))
        except Exception:  # The step left the domain, and code has many ways to say so.
            return self._unknown

    @cached_property
    def _unknown(self) -> Floats:
        return np.broadcast_to(math.nan, self.jacobian.shape)

    def _matrix(self, result: Any) -> Floats:
        """What grad returned, with a row for each output and a column for each input."""
        layouts, outputs, inputs = self.point.layouts, len(self.values), len(self.x)
        whole = Layout(None, structure.Container(tuple), tuple(layouts))
        readings = [(layouts[0], result)] * (len(layouts) == 1)
        # A list of lists is the matrix itself, unless only one for each argument fits.
        flat = Layout((inputs,))
        readings += [
            (layout, result)
            for layout in ((whole, flat) if isinstance(result, tuple) else (flat, whole))
        ]
        for layout, given in readings:
            if (blocks := _blocks(layout, given, self.shape)) is not None:
                return np.hstack([block.reshape(outputs, -1) for block in blocks])
        wanted = [layout.build(lambda shape: np.empty(self.shape + shape)) for layout in layouts]
        expected, got = (
            structure.split(x, [], (list,))
            for x in (wanted[0] if len(wanted) == 1 else tuple(wanted), result)
        )
        raise TypeError(
            f"grad must return {expected}, but returned {got}. For each argument, that is the "
            "shape of f's result followed by the argument's own"
        )


def _blocks(layout: Layout, given: Any, shape: Shape) -> list[Floats] | None:
    """The derivatives by each array of an argument, or None if they do not fit it."""
    if layout.shape is not None:
        try:
            block = _floats(given, "grad")
        except TypeError:
            return None
        # An axis of length 1 cannot be misread, so it may be there or not.
        fits = [n for n in block.shape if n != 1] == [n for n in shape + layout.shape if n != 1]
        if not fits and block.shape == shape == layout.shape:  # The slopes of an elementwise f.
            return [np.diag(block.ravel())]
        return [block] if fits else None
    if layout.container is None:
        return []
    container, parts = structure.opened(given) or (None, given if np.iterable(given) else ())
    keys, parts = layout.container.keys, list(parts)
    if keys and container and container.keys:
        by_key = dict(zip(container.keys, parts, strict=True))
        parts = [by_key.get(key) for key in keys]
    if len(parts) != len(layout.parts):
        return None
    blocks = [_blocks(own, part, shape) for own, part in zip(layout.parts, parts, strict=True)]
    return (
        None
        if any(found is None for found in blocks)
        else [block for found in blocks for block in found or ()]
    )


def _floats(result: Any, name: str) -> Floats:
    """From NumPy, PyTorch, JAX, a sparse matrix or plain Python. What is not real is NaN."""
    if isinstance(result, float):
        return np.array(result)
    try:
        array = np.asarray(_plain(result))
        if array.dtype == object:
            array = np.array([lift(item).data for item in array.flat]).reshape(array.shape)
        if array.dtype.kind in "SU":
            raise TypeError("it is text")
        return np.where(array.imag == 0, array.real, math.nan).astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must return a number or an array of numbers, not {result!r:.60}"
        ) from error


def _plain(result: Any) -> Any:
    if isinstance(result, list | tuple):
        return list(map(_plain, result))
    if hasattr(result, "toarray"):
        return result.toarray()
    # A tensor that requires a gradient refuses to become an array.
    return result.tolist() if hasattr(result, "requires_grad") else result


def _joint(probe: Callable[[float], tuple[float, float]], x: float, shares: Floats) -> Line:
    scale = float(np.abs(shares).min())
    return Line(probe, x, float(shares.sum()), scale, SHARP * scale, not shares.any(), True)


def _rounding(value: float) -> float:
    return _ULPS * (EPSILON * abs(value) + math.ulp(0.0))


def _finite(size: float) -> float:
    return size if math.isfinite(size) else 0.0

"""A call on Values must do what it does on plain numbers. Plain NumPy is the reference."""

import warnings
import zlib
from contextlib import contextmanager
from numbers import Real

import numpy as np

import autograd_mini as ag
from autograd_mini.arrays import ValueArray
from autograd_mini.engine.tracing import StandIn

SMOOTH = np.array([0.9, 0.35, 0.6, 1.7, -0.45, 1.25])
POINTS = {
    "smooth": SMOOTH,
    "NaN": np.array([0.9, np.nan, 0.6, np.nan, -0.45, 1.25]),
    "ties": np.array([0.9, 0.35, 0.9, 0.0, 0.35, 1.0]),
}
_STEP = 1e-6


@contextmanager
def quiet():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def parts(result):
    """The arrays in a result, with the labels of pandas' among them."""
    if isinstance(result, tuple | list):
        return [part for item in result for part in parts(item)]
    if hasattr(result, "iloc"):
        labels = [zlib.crc32(str(label).encode()) % 1000 for axis in result.axes for label in axis]
        return [np.array(labels), *parts(result.to_numpy())]
    if result is np.ma.masked:
        return [np.array([])]
    if hasattr(result, "compressed"):
        return [np.broadcast_to(result.mask, result.shape), *parts(result.compressed())]
    if result is None:
        return []
    is_traced = isinstance(result, StandIn)  # np.asarray would settle a condition.
    result = getattr(result, "numbers", result) if type(result).__name__ == "Column" else result
    if is_traced or isinstance(result, ValueArray | ag.Value):
        items = list(result.flat) if isinstance(result, ValueArray) else [result]
        return [np.fromiter(items, object).reshape(np.shape(result))]
    array = np.asarray(result)
    if not all(isinstance(x, Real | np.bool_) for x in array.flat):
        raise NotImplementedError(f"{result!r:.40} is not real numbers")
    return [array]


def flat(result):
    found = parts(result)
    return [part.shape for part in found], [x for part in found for x in part.flat]


def on_plain(f, point):
    """The shapes and the numbers of f's result; None if NumPy itself does not take the call."""
    try:
        with quiet():
            shapes, numbers = flat(f(point.copy()))
    except Exception:
        return None
    return shapes, np.array(numbers, dtype=float)


def differentiated(f, point):
    """As `on_plain`, under ag.jacobian, and the Jacobian."""
    seen = []

    def watched(x):
        shapes, numbers = flat(f(x))
        seen[:] = seen or (
            shapes,
            np.array([_number(x) for x in numbers]),
        )  # It may run again, on floats.
        return [0.0, *numbers]

    with quiet():
        jacobian = ag.jacobian(watched)(point)[1:]
    return *seen, jacobian


def _number(x):
    return x.data if isinstance(x, ag.Value) else float(x)


def fault(f, point, plain, found):
    """What is wrong with what `differentiated` found, if anything."""
    (shapes, numbers), (our_shapes, ours, jacobian) = plain, found
    if shapes != our_shapes:
        return f"shapes {our_shapes}, not {shapes}"
    if not np.allclose(ours, numbers, rtol=1e-12, atol=1e-14, equal_nan=True):
        return f"value {ours}, not {numbers}"
    known = np.isfinite(point)
    # Where no two inputs tie, one slanting direction shows any wrong slope.
    has_ties = len(set(point[known])) < known.sum()
    for way in np.eye(point.size)[known] if has_ties else [np.cos(np.arange(point.size))]:
        moved = [on_plain(f, point + side * _STEP * way) for side in (1, -1)]
        if any(other is None or other[0] != shapes for other in moved):
            continue
        with quiet():
            right, left = (moved[0][1] - numbers) / _STEP, (numbers - moved[1][1]) / _STEP
            # At a kink, any slope between those of the two sides will do.
            slack = 1e-6 * (1 + abs(right) + abs(left) + abs(numbers))
            slope = jacobian[:, known & (way != 0)] @ way[known & (way != 0)]
            fits = (slope >= np.minimum(left, right) - slack) & (
                slope <= np.maximum(left, right) + slack
            )
            is_steep = ~(np.maximum(abs(left), abs(right)) < 500)  # A jump, a pole or a NaN.
        if not np.all(fits | is_steep):
            return f"slopes {slope} along {way}, not between {left} and {right}"
    return None


def assert_right(f, point=SMOOTH):
    point = np.asarray(point, dtype=float)
    with quiet():
        f(point.copy())
    assert fault(f, point, on_plain(f, point), differentiated(f, point)) is None

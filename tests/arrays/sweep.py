"""Every public function of NumPy and scipy.special, and many ways to call one."""

import inspect

import numpy as np
import pandas as pd
import scipy.special

from tests.arrays.laws import SMOOTH

FLOATS = np.array([0.5, 1.0, -2.0])
MASK = np.array([True, False, True])
# They touch files, settings or raw memory, ask for a type, or their results are not defined.
_LEFT_OUT = {
    "add_docstring", "add_newdoc", "add_newdoc_ufunc", "bmat", "byte_bounds", "byteswap", "disp",
    "dump", "empty", "empty_like", "from_dlpack", "frombuffer", "fromfile", "fromregex",
    "fromstring", "genfromtxt", "getfield", "histogramdd", "ids", "info", "isMA", "isMaskedArray",
    "isarray", "issubsctype", "iterable", "load", "loadtxt", "lookfor", "masked_all_like",
    "maximum_fill_value", "memmap", "minimum_fill_value", "newbyteorder", "recfromcsv",
    "recfromtxt", "resize", "save", "savetxt", "savez", "savez_compressed", "set_printoptions",
    "set_string_function", "setbufsize", "seterr", "seterrcall", "seterrobj", "setfield",
    "setflags", "show_config", "show_runtime", "source", "test", "tofile", "tostring", "view",
    "who",
}  # fmt: skip


def functions(module):
    found = {name: getattr(module, name) for name in module.__all__ if name not in _LEFT_OUT}
    return {
        f"{module.__name__}.{name}": f
        for name, f in found.items()
        if callable(f) and not inspect.isclass(f) and not name.startswith("_")
    }


def _method(name):
    def call(a, *args, **kwargs):
        found = getattr(a, name)
        return found(*args, **kwargs) if callable(found) or args or kwargs else found

    return call


def methods(kind, prefix, left_out=()):
    names = [name for name in dir(kind) if name[0] != "_" and name not in {*_LEFT_OUT, *left_out}]
    return {f"{prefix}.{name}": _method(name) for name in names}


NUMPY = functions(np) | functions(np.linalg) | functions(np.fft) | functions(np.emath)
NUMPY["numpy.resize"] = np.resize
if np.__version__.startswith("1."):
    del NUMPY["numpy.diagflat"]  # Of a plain number, it gives a number and no matrix.
UFUNC_METHODS = {
    f"{name}.{method}": getattr(f, method)
    for name, f in NUMPY.items()
    if isinstance(f, np.ufunc) and f.nin == 2 and not f.signature
    for method in ("reduce", "accumulate", "outer", "reduceat")
}
SCIPY = {name: f for name, f in functions(scipy.special).items() if isinstance(f, np.ufunc)}
# These tell how the array is stored, and it is stored as objects.
METHODS = methods(np.ndarray, "ndarray", {"base", "data", "ctypes", "flags"})


def _in_place(f, a, *others):
    return f(a, *others), a


def _square(x):
    return x[:4].reshape(2, 2) + np.diag([1.0, 0.0])


# Each takes the function and six numbers.
CALLS = {
    "f(number)": lambda f, x: f(x[1]),
    "f(vector)": lambda f, x: _in_place(f, x),
    "f(matrix)": lambda f, x: f(x.reshape(2, 3)),
    "f(square)": lambda f, x: f(_square(x)),
    "f(stack)": lambda f, x: f(x[np.arange(12) % 6].reshape(3, 2, 2) + np.eye(2)),
    "f(mixed)": lambda f, x: f(np.concatenate([x[:3], [0.0, 0.75]])),
    "f(conditions)": lambda f, x: f(x > 0.5),
    "f(matrix, axis=0)": lambda f, x: f(x.reshape(3, 2), axis=0),
    "f(matrix, axis=-1, keepdims)": lambda f, x: f(x.reshape(2, 3), axis=-1, keepdims=True),
    "f(vector, 1)": lambda f, x: _in_place(f, x, 1),
    "f(matrix, 1)": lambda f, x: f(x.reshape(2, 3), 1),
    "f(vector, 0.3)": lambda f, x: _in_place(f, x, 0.3),
    "f(vector, places)": lambda f, x: f(x, [2, 0]),
    "f(number, number)": lambda f, x: f(x[0], x[1]),
    "f(1.0, number)": lambda f, x: f(1.0, x[1]),
    "f(vector, vector)": lambda f, x: _in_place(f, x[:3], x[3:]),
    "f(floats, vector)": lambda f, x: f(FLOATS.copy(), x[3:]),
    "f(mask, vector)": lambda f, x: f(MASK.copy(), x[3:]),
    "f(square, vector)": lambda f, x: f(_square(x), x[4:]),
    "f(square, matrix)": lambda f, x: f(_square(x), x.reshape(2, 3)),
    "f([vector, floats])": lambda f, x: f([x[:3], FLOATS]),
    "f(vector, 0.4, 1.1)": lambda f, x: f(x, 0.4, 1.1),
    "f(mask, vector, number)": lambda f, x: f(MASK.copy(), x[:3], x[3]),
    "f(vector, places, number)": lambda f, x: _in_place(f, x[:3], [2, 0], x[3]),
    "f(vector, knots, vector)": lambda f, x: f(x[:3], np.array([0.0, 0.5, 0.8]), x[3:]),
}


# pandas: the methods that draw, print, write files or tell how a column is stored are left out.
_NOT_NUMBERS = {
    "plot", "hist", "boxplot", "info", "sample", "style", "memory_usage", "nbytes", "sparse",
    "add_prefix", "add_suffix", "to_frame", "set_index",  # These would put a Value in a label.
    *(name for name in dir(pd.DataFrame) if name.startswith("to_") and name != "to_numpy"),
}  # fmt: skip
SERIES = methods(pd.Series, "Series", _NOT_NUMBERS)
FRAMES = methods(pd.DataFrame, "DataFrame", _NOT_NUMBERS)
GROUPS = methods(pd.api.typing.SeriesGroupBy, "groupby", _NOT_NUMBERS)
MASKED = methods(np.ma.MaskedArray, "masked", {"base", "data", "ctypes", "flags"})
del MASKED["masked.searchsorted"]  # The data is not sorted, so any answer is as good.
MASKED |= functions(np.ma)
DATA = pd.DataFrame({"a": [1.0, 2, 1, 1, 1, 1], "b": [3, 1, np.nan, 2, 5, 4]}, list("uvwxyz"))


def _frame(x):
    return DATA.assign(a=DATA.a * x, c=x[::-1])


def _masked(x):
    return np.ma.masked_equal([1, 1, -999, 2, 1, 1.0], -999) * x


SERIES_CALLS = {
    "series.f()": lambda f, x: f(DATA.a * x),
    "(data * number).f()": lambda f, x: f(DATA.b * x[0]),
    "pd.Series(vector).f()": lambda f, x: f(pd.Series(x)),
    "series.f(skipna=False)": lambda f, x: f(x * DATA.a, skipna=False),
    "series.f(1)": lambda f, x: f(DATA.a * x, 1),
    "series.f(0.4)": lambda f, x: f(DATA.a * x, 0.4),
    "series.f(number)": lambda f, x: f(DATA.a * x, x[0]),
    "series.f(reversed data)": lambda f, x: f(DATA.a * x, DATA.b[::-1]),
    "series.f(mask, number)": lambda f, x: f(DATA.a * x, DATA.b > 2, x[0]),
}
FRAMES_CALLS = {
    "frame.f()": lambda f, x: f(_frame(x)),
    "(data * number).f()": lambda f, x: f(x[0] * DATA),
    "frame.f(axis=1)": lambda f, x: f(_frame(x), axis=1),
    "frame.f(numeric_only=True)": lambda f, x: f(_frame(x).assign(d="text"), numeric_only=True),
    "frame.f(number)": lambda f, x: f(_frame(x), x[0]),
    "frame.f('c')": lambda f, x: f(_frame(x), "c"),
}
GROUPS_CALLS = {"groups.f()": lambda f, x: f((DATA.a * x).groupby([1, 0, 1, 1, 0, 2]))}
MASKED_CALLS = {
    "f(masked)": lambda f, x: f(_masked(x)),
    "f(masked by number)": lambda f, x: f(_masked(SMOOTH) * x[0]),
    "f(masked matrix, axis=1)": lambda f, x: f(_masked(x).reshape(2, 3), axis=1),
    "f(masked Values)": lambda f, x: f(np.ma.array(x, mask=SMOOTH < 0, fill_value=-999.0)),
    "f(masked, vector)": lambda f, x: f(_masked(SMOOTH), x),
    "f(vector, masked)": lambda f, x: f(x, _masked(SMOOTH)),
    "f(masked, masked)": lambda f, x: f(_masked(x), _masked(x[::-1])),
}

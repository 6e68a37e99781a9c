"""Every public function of NumPy and scipy.special, and many ways to call one."""

import inspect

import numpy as np
import scipy.special

FLOATS = np.array([0.5, 1.0, -2.0])
MASK = np.array([True, False, True])
# They touch files, settings or raw memory, or their results are not defined.
_LEFT_OUT = {
    "empty", "empty_like", "fromfile", "fromregex", "genfromtxt", "info", "load", "loadtxt",
    "lookfor", "memmap", "save", "savetxt", "savez", "savez_compressed", "set_printoptions",
    "setbufsize", "seterr", "seterrcall", "seterrobj", "set_string_function", "show_config",
    "show_runtime", "source", "test", "who", "disp", "frombuffer", "from_dlpack", "dump", "tofile",
    "getfield", "setfield", "setflags", "view", "byteswap", "newbyteorder", "recfromtxt",
    "recfromcsv", "add_docstring", "add_newdoc", "add_newdoc_ufunc", "masked_all_like", "resize",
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
NUMPY |= {"numpy.resize": np.resize}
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

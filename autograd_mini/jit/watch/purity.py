"""The library code that a compiled function may call.

Library code is not read, so it must be known to be *pure*: its result follows from its arguments,
and it changes nothing else. A function that can reach any other library code runs in Python.
"""

import builtins
import functools
import sys
import sysconfig
from pathlib import Path
from types import FunctionType

import numpy as np

OWN = "autograd_mini"
IMMUTABLE_TYPE = 1 << 8  # The flag of classes that are written in C.
_LIBRARIES = {OWN, "numpy", "scipy", "pandas"}

# All that these modules define is pure, and so is all in their private submodules.
_MODULES = """
    abc array bisect cmath collections collections.abc contextvars copy dataclasses enum fractions
    functools heapq itertools json json.decoder json.encoder keyword math numbers operator random
    re statistics string struct textwrap types typing unicodedata weakref weakrefset datetime
    base64 binascii reprlib zlib
    numpy.dtypes numpy.exceptions numpy.fft numpy.lib.mixins numpy.lib.scimath
    numpy.lib.stride_tricks numpy.linalg numpy.ma numpy.polynomial numpy.random
    scipy.constants scipy.fft scipy.integrate scipy.interpolate scipy.linalg scipy.ndimage
    scipy.signal scipy.sparse scipy.spatial scipy.special scipy._lib scipy._external
    scipy.stats._continuous_distns scipy.stats._discrete_distns scipy.stats._distn_infrastructure
    scipy.stats._multivariate
    autograd_mini.arrays autograd_mini.engine autograd_mini.jit autograd_mini.nn
    autograd_mini.scipy
"""
# Of these modules, only what is named. A class brings its methods. `print`, `warn` and the loggers
# are here because a recording notices when they are used (see record/trials.py).
_NAMES = {
    "builtins": """abs all any ascii bin bool bytearray bytes callable chr classmethod complex
        delattr dict dir divmod enumerate filter float format frozenset getattr globals hasattr
        hash hex id int isinstance issubclass iter len list map max memoryview min next object oct
        ord pow print property range repr reversed round set setattr slice sorted staticmethod str
        sum super tuple type vars zip""",
    "contextlib": """AbstractContextManager ContextDecorator ExitStack closing contextmanager
        nullcontext suppress""",
    "numpy": """arange array asanyarray asarray asarray_chkfinite ascontiguousarray asfortranarray
        bartlett blackman broadcast broadcast_shapes diag_indices dtype empty errstate eye finfo
        fromfunction fromiter frompyfunc full hamming hanning identity iinfo indices isscalar
        issubdtype iterable kaiser mask_indices matrix ndarray ndenumerate ndindex ones
        poly1d promote_types recarray require tri tril_indices triu_indices ufunc vectorize zeros
        AxisConcatenator CClass IndexExpression MGridClass OGridClass RClass nd_grid
        asmatrix frombuffer isdtype isfortran nditer""",
    "scipy.optimize": "rosen rosen_der rosen_hess rosen_hess_prod",
    "argparse": "Namespace _AttributeHolder",
    "logging": "Logger RootLogger Filterer getLogger debug info warning error critical exception",
    "warnings": "warn",
    "os": "PathLike _Environ _createenviron _create_environ_mapping fspath getenv",
    "pathlib": "PurePath PurePosixPath PureWindowsPath",
    "posixpath": "basename dirname join split splitext",
    "threading": "Lock RLock local",
    "thread": "RLock _local allocate_lock lock",
    "autograd_mini.check.strategies": "Expression",
    "autograd_mini.training.objective": "loss outputs_of row_loss",
    "autograd_mini.training.stepping": "_backward _total",
    "autograd_mini.training.predicting": "predict _outputs",
    "autograd_mini.viz.film.wiring": "_neurons _outputs",
    "autograd_mini.viz.film.scores": "_of_row",
}
# What the two lists would let through by mistake, wherever it is defined.
_EXCEPTIONS = """
    SystemRandom now today utcnow datetime64 dump load tofile save savetxt savez savez_compressed
    load_npz save_npz rand random random_array qmc_quad clarkson_woodruff_transform spawn
    set_bit_generator
"""
_PURE_MODULES, _NOT_PURE = frozenset(_MODULES.split()), frozenset(_EXCEPTIONS.split())
_PURE_NAMES = {(module, name) for module, names in _NAMES.items() for name in names.split()}
_WITH_SUBMODULES = (OWN, "numpy", "scipy.spatial", "scipy._")


def is_pure(x: object) -> bool:
    """Of a function or a class that belongs to a library."""
    module, name = _home_of(x)
    owner, *_, last = name.split(".") * 2  # A method or an inner function counts as its owner.
    is_watched = module.startswith("numpy.random") and last != "set_bit_generator"
    if not (is_pure_method(last) or is_watched):
        return False
    if isinstance(x, type):
        is_interpreters = module == "builtins" and name not in vars(builtins)  # Such as `function`.
        if is_interpreters or issubclass(x, BaseException | np.generic):
            return True
    elif type(x) is type(np.sum):  # One of NumPy's functions of arrays.
        return True
    return _is_listed(module, owner)


def is_pure_method(name: str) -> bool:
    """Of a class that is pure."""
    return name not in _NOT_PURE


def complaint(x: object) -> str | None:
    """Completes "it can reach …", unless x is pure."""
    module, name = _home_of(x)
    package = module.partition(".")[0].lstrip("_")
    full_name = name if package == "builtins" else f"{package}.{name}"
    return None if is_pure(x) else f"{full_name}, which is not known to be pure,"


def wraps_users_code(f: FunctionType) -> bool:
    """Whether a library's function bears another's name, as a dataclass's `__repr__` does."""
    return not is_library(f.__module__) or f.__name__ == "__repr__"


def _home_of(x: object) -> tuple[str, str]:
    module = getattr(x, "__module__", None) or "builtins"
    if type(x) is FunctionType and wraps_users_code(x):
        return x.__globals__["__name__"], x.__code__.co_qualname
    return module, getattr(x, "__qualname__", None) or getattr(x, "__name__", "")


@functools.cache
def _is_listed(module: str, name: str) -> bool:
    parts = module.lstrip("_").split(".")
    while parts:
        if (path := ".".join(parts)) in _PURE_MODULES or (path, name) in _PURE_NAMES:
            return True
        if not (parts.pop().startswith("_") or path.startswith(_WITH_SUBMODULES)):
            break
    return False


@functools.cache
def is_library(module: str | None) -> bool:
    """Whether a module is this library, NumPy, SciPy, pandas or the standard library."""
    package = (module or "").partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES
    file = getattr(sys.modules.get(package), "__file__", None)  # Users too write a "trace.py".
    homes = (Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "platstdlib"))
    return file is None or any(map(Path(file).resolve().is_relative_to, homes))


def is_library_class(kind: type) -> bool:
    """`make_dataclass` and the like give a user's class the name of the module that made it."""
    module = kind.__module__
    if module in ("types", "abc", "builtins") and not kind.__flags__ & IMMUTABLE_TYPE:
        return getattr(sys.modules[module], kind.__name__, None) is kind
    return is_library(module)

"""The code that is trusted without being read, and the parts of it that are not pure."""

import collections
import contextvars
import datetime
import decimal
import functools
import logging
import operator
import os
import random
import re
import sys
import sysconfig
import threading
import types
from pathlib import Path
from typing import Any

import numpy as np

OWN = "autograd_mini"
IMMUTABLE_TYPE = 1 << 8  # The flag of classes that are written in C.
_TRUSTED = {OWN, "numpy", "scipy", "pandas"}

# For each cause, patterns of "module.name". A module stands for its submodules too.
_IMPURE = {
    "a clock": r"""(time|timeit|sched)\.(?!sleep$).* | _?datetime\.(now|utcnow|today)
        | pandas.*\.(now|utcnow|today)""",
    "the system's randomness": r"""(secrets|uuid)\..* | (os|posix|nt)\.(urandom|getrandom)
        | random\.(SystemRandom|_urandom) | scipy\.stats\._qmc\..* | scipy\.stats\._resampling\..*
        | scipy\.sparse.*\.(rand|random|random_array) | scipy\.integrate.*\.qmc_quad""",
    "input from outside": r"""builtins\.(input|open|breakpoint) | _?io\.(open|FileIO)
        | (os|posix|nt)\.(?!(path|sep|linesep|name|_?[Ee]nviron|getenv|fspath|PathLike)$).*
        | (genericpath|posixpath|ntpath)\.(l?exists|is(file|dir|link)|get.*|realpath|abspath)
        | pathlib.*\.(read.*|write.*|open|l?stat|exists|is_(file|dir)|iterdir|r?glob|walk|cwd)
        | (_?socket|ssl|select|selectors|subprocess|_?sqlite3|dbm|shelve|http|urllib\.request
           |tempfile|glob|shutil|fileinput|linecache|getpass|mmap|gzip|bz2|lzma|zipfile|tarfile
           |wave|resource|tracemalloc|gc|_?ctypes|tkinter|xml)\..* | codecs\.open
        | configparser\.read | argparse\.parse.* | numpy.*\.(load|loadtxt|genfromtxt|fromfile
           |fromregex|memmap|open_memmap|save.*) | pandas.*\.(read_.*|ExcelFile|HDFStore)
        | scipy\.(io|datasets)\..* | scipy\.sparse.*\.load_npz""",
    "other threads or processes": r"""(_?queue|multiprocessing|concurrent|_?asyncio)\..*
        | (threading|_thread)\.(?!(R?Lock|allocate_lock|_?local)$).*""",
    "names that cannot be followed": r"""builtins\.(eval|exec|__import__) | sys\._getframe
        | (inspect|_?frozen_importlib|importlib|pkgutil|runpy)\..* | pandas.*\.(eval|query)""",
}
_PATTERNS = {cause: re.compile(pattern, re.VERBOSE) for cause, pattern in _IMPURE.items()}

CONSTRUCTS = ("__init__", "__new__", "__post_init__")
_COPIES = (*CONSTRUCTS, "__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__setstate__")
ON_DEMAND = frozenset(
    {*_COPIES, "__eq__", "__repr__", "__setattr__", "__delattr__", "__init_subclass__"}
)
"""Special methods that tend to name every attribute, and so count only where they may run."""

# The attributes that a trusted function or class uses. "__dict__" stands for any at all.
FUNCTION_USES = {
    **dict.fromkeys(("type", "replace"), CONSTRUCTS),
    **dict.fromkeys(("copy", "deepcopy"), _COPIES),
    **dict.fromkeys(("str", "repr", "format"), ("__repr__",)),
    **dict.fromkeys(
        ("getattr", "hasattr", "setattr", "delattr", "vars", "dir", "attrgetter", "methodcaller",
         "asdict", "astuple", "dumps"),
        ("__dict__",),
    ),
}  # fmt: skip
ATTRIBUTE_USES = {
    "__class__": CONSTRUCTS,
    "format": ("__repr__",),
    **dict.fromkeys(("index", "count", "remove"), ("__eq__",)),
    **dict.fromkeys(("__getattribute__", "__getstate__", "__globals__"), ("__dict__",)),
}

# What Python, NumPy and SciPy ask of an object that they are handed, besides special methods.
PROTOCOLS = ("keys", "items", "shape", "dtype", "matvec", "rmatvec", "matmat", "rmatmat")

# These never change, or never in a way that changes a number.
INERT = (
    type(None), int, float, complex, str, bytes, range, type(...), type(NotImplemented),
    np.number, np.bool_, np.datetime64, np.dtype, np.finfo, np.iinfo, re.Pattern, decimal.Decimal,
    datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo, logging.Logger,
    type(threading.Lock()), type(threading.RLock()), types.CodeType, types.GenericAlias,
    types.UnionType, types.MemberDescriptorType, types.GetSetDescriptorType,
    types.WrapperDescriptorType, types.MethodDescriptorType, types.ClassMethodDescriptorType,
    type(np.sum), contextvars.Token, type(vars(collections.namedtuple("Pair", "a"))["a"]),
)  # fmt: skip

# These only hold other objects, which the garbage collector can list.
CARRIERS: tuple[type, ...] = (
    functools.partial, property, staticmethod, classmethod, slice, super, operator.itemgetter,
    types.MappingProxyType, types.MethodWrapperType, type({}.keys()), type({}.values()),
    type({}.items()),
)  # fmt: skip
CACHE = type(functools.cache(len))

# Where pandas keeps a table's contents, by class. The rest of its attributes are caches.
PANDAS_FIELDS = {
    "DataFrame": ("_mgr", "_attrs"),
    "Series": ("_mgr", "_attrs", "_name"),
    "BaseBlockManager": ("blocks", "axes"),
    "Block": ("values", "_mgr_locs"),
    "BlockPlacement": (),
    "RangeIndex": ("_name", "_range"),
    "MultiIndex": ("_names", "_levels", "_codes"),
    "Index": ("_name", "_data"),
    "NDArrayBacked": ("_ndarray", "_dtype"),
    "BaseMaskedArray": ("_data", "_mask"),
    "ArrowExtensionArray": ("_pa_array",),
    "CategoricalDtype": ("_categories", "_ordered"),
    "ExtensionDtype": (),
    "ChunkedArray": (),
    "NAType": (),
}

GENERATORS = (
    random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator,
    np.random.SeedSequence,
)  # fmt: skip
SEEDING = frozenset(
    {"seed", "getstate", "setstate", "get_state", "set_state", "bit_generator", "__copy__"}
)
"""With these a function depends on a generator's state, yet may leave it as it was."""


@functools.cache
def is_trusted(module: str | None) -> bool:
    """Whether a module is this library, NumPy, SciPy, pandas or the standard library."""
    package = (module or "").partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in _TRUSTED
    file = getattr(sys.modules.get(package), "__file__", None)  # Users too write a "trace.py".
    homes = (Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "platstdlib"))
    return file is None or any(map(Path(file).resolve().is_relative_to, homes))


def is_trusted_class(kind: type) -> bool:
    """`make_dataclass` and the like give a user's class the name of the module that made it."""
    module = kind.__module__
    if module in ("types", "abc", "builtins") and not kind.__flags__ & IMMUTABLE_TYPE:
        return getattr(sys.modules[module], kind.__name__, None) is kind
    return is_trusted(module)


@functools.lru_cache(maxsize=4096)
def impurity(module: str | None, name: str) -> str | None:
    """What `module.name` depends on besides its arguments, if anything."""
    if name.startswith("__") and name != "__import__":
        return None
    path = f"{module}.{name}"
    return next((cause for cause, pattern in _PATTERNS.items() if pattern.fullmatch(path)), None)


def makes_generator(x: object) -> bool:
    """Whether calling x with no seed gives a generator that the system seeds."""
    if type(x) is type(np.random.default_rng) or isinstance(x, type):
        is_class = isinstance(x, type) and issubclass(x, GENERATORS)
        return x is np.random.default_rng or (is_class and x is not np.random.Generator)
    return False


def hidden_state(x: object) -> list[object]:
    """What a trusted function reads without being handed it."""
    return [os.environ] if x is os.getenv else []


def global_generators() -> dict[str, Any]:
    """Any library may draw from these, so they are watched whether or not f names them."""
    found = {"random": vars(random)["_inst"], "numpy.random": vars(np.random.mtrand)["_rand"]}
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    return found if torch is None else found | {"torch": torch}


def state_of(generator: Any) -> object:
    if isinstance(generator, random.Random):
        return random.Random.getstate(generator)
    if isinstance(generator, np.random.Generator):
        generator = generator.bit_generator
    if isinstance(generator, np.random.BitGenerator):
        return _frozen(generator.state), getattr(generator.seed_seq, "n_children_spawned", None)
    if isinstance(generator, np.random.RandomState):
        return _frozen(generator.get_state(legacy=False))
    if isinstance(generator, np.random.SeedSequence):
        return generator.n_children_spawned
    return generator.get_state().numpy().tobytes()  # torch


def _frozen(state: Any) -> object:
    if isinstance(state, dict):
        return tuple(map(_frozen, state.values()))
    return state.tobytes() if isinstance(state, np.ndarray) else state

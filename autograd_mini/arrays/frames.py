"""A pandas column of Values. This module loads only when pandas hands us something.

In a column of objects pandas would see no NaN and no numbers, so ours has a dtype of its own.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
from numpy.lib.mixins import NDArrayOperatorsMixin
from pandas.api import extensions  # type: ignore[import-untyped]

from autograd_mini.arrays.dispatch import refusal
from autograd_mini.arrays.operands import as_array, as_values, numbers_of
from autograd_mini.arrays.value_array import ValueArray
from autograd_mini.engine import graph, structure


def _standard_error(x: Any, ddof: int = 1) -> Any:
    return _spread(np.std, x, ddof) / np.sqrt(len(x))


def _spread(function: Any, x: Any, ddof: int = 1) -> Any:
    return function(x, ddof=ddof) if len(x) > ddof else math.nan


def _or_nan(function: Any) -> Callable[..., Any]:
    return lambda x: function(x) if len(x) else math.nan


def _of_enough(function: Any) -> Callable[..., Any]:
    return lambda x, min_count=0: function(x) if len(x) >= min_count else math.nan


REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": _of_enough(np.sum), "prod": _of_enough(np.prod), "mean": _or_nan(np.mean),
    "median": _or_nan(np.median), "min": _or_nan(np.min), "max": _or_nan(np.max),
    "var": lambda x, ddof=1: _spread(np.var, x, ddof),
    "std": lambda x, ddof=1: _spread(np.std, x, ddof),
    "sem": _standard_error, "any": np.any, "all": np.all,
}  # fmt: skip
RUNNING = {"cumsum": np.add, "cumprod": np.multiply, "cummax": np.maximum, "cummin": np.minimum}


class ValueDtype(extensions.ExtensionDtype):  # type: ignore[misc]
    name, type, kind, na_value, _is_numeric = "value", np.float64, "f", math.nan, True
    itemsize, numpy_dtype = 8, np.dtype(object)

    @classmethod
    def construct_array_type(cls) -> Any:
        return Column

    def _get_common_dtype(self, dtypes: list[Any]) -> Any:
        return self if all(dtype.kind in "iuf" for dtype in dtypes) else None

    def __repr__(self) -> str:
        return self.name


class Column(NDArrayOperatorsMixin, extensions.ExtensionArray):  # type: ignore[misc]
    """A ValueArray as pandas holds it. A block of a frame is 2-D only until pandas splits it."""

    dtype = ValueDtype()
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, numbers: Any) -> None:
        self.numbers: Any = as_values(numbers)

    def _nodes(self) -> Any:
        return self.numbers._nodes()

    def _varies(self) -> bool:
        return any(map(graph.varies, self._nodes()))

    # What pandas asks of any column.
    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> "Column":
        return cls(as_values(_without_na(scalars)).copy())

    @classmethod
    def _from_factorized(cls, values: Any, original: Any) -> "Column":
        return cls(values)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence["Column"]) -> "Column":
        return cls(np.concatenate([part.numbers for part in to_concat]))

    shape = property(lambda self: self.numbers.shape)
    ndim = property(lambda self: self.numbers.ndim)
    nbytes = property(lambda self: self.numbers.nbytes)

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Any:
        return iter(self.numbers.tolist())

    def _checked(self, index: Any) -> Any:
        return (
            index if isinstance(index, tuple) else pd.api.indexers.check_array_indexer(self, index)
        )

    def __getitem__(self, index: Any) -> Any:
        found = self.numbers[self._checked(index)]
        return Column(found) if type(found) is ValueArray and found.ndim == 1 else found

    def __setitem__(self, index: Any, numbers: Any) -> None:
        self.numbers[self._checked(index)] = _without_na(numbers)

    def copy(self) -> "Column":
        return Column(self.numbers.copy())

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> "Column":
        places = extensions.take(
            np.arange(len(self)), indices, allow_fill=allow_fill, fill_value=-1
        )
        return Column(np.append(self.numbers, _without_na(fill_value))[places])

    def isna(self) -> Any:
        return np.isnan(self.numbers)

    def _values_for_argsort(self) -> Any:
        return numbers_of(self.numbers)

    def _values_for_factorize(self) -> Any:
        self._refuse("matching by value (unique, groupby, merge and so on)")
        return numbers_of(self.numbers), math.nan

    def _refuse(self, what: str) -> None:
        if self._varies():
            raise refusal(f"pandas' {what}", self.numbers)

    def _plain(self, what: str) -> Any:
        self._refuse(what)
        return pd.Series(numbers_of(self.numbers))

    def unique(self) -> Any:
        return self._plain("unique").unique()

    def value_counts(self, dropna: bool = True) -> Any:
        return self._plain("value_counts").value_counts(sort=False, dropna=dropna)

    def _mode(self, dropna: bool = True) -> Any:
        return self._plain("mode").mode(dropna).to_numpy()

    def duplicated(self, keep: Any = "first") -> Any:
        return pd.Series(self._values_for_argsort()).duplicated(keep).to_numpy()

    def isin(self, values: Any) -> Any:
        return pd.Series(self._values_for_argsort()).isin(numbers_of(values)).to_numpy()

    def interpolate(self, *, method: str, index: Any, copy: bool, **options: Any) -> Any:
        plain = self._plain("interpolate").set_axis(index)
        return Column(plain.interpolate(method, **options))

    # The ways out.
    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        bare = np.array(self.numbers, dtype)
        return (
            np.where(self.isna(), math.nan, bare) if bare.dtype == object else bare
        )  # pandas sees that NaN.

    def to_numpy(
        self, dtype: Any = None, copy: bool = False, na_value: Any = extensions.no_default
    ) -> Any:
        numbers = self.numbers.copy() if copy else self.numbers
        if na_value is not extensions.no_default and na_value is not math.nan:
            numbers = np.where(np.isnan(numbers), na_value, numbers)
        if dtype is None or (np.dtype(dtype) == np.dtype(float) and self._varies()):
            return numbers
        return np.array(Column(numbers), dtype)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        dtype = pd.api.types.pandas_dtype(dtype)
        if dtype == self.dtype or (dtype == np.dtype(float) and self._varies()):
            return self.copy() if copy else self
        if isinstance(dtype, np.dtype) and dtype.kind in "biu":
            return pd.Series(self._values_for_argsort()).astype(dtype).to_numpy()
        return super().astype(dtype, copy)

    # Arithmetic. As `.values`, a column also has to act as an array.
    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, pd.Series | pd.DataFrame) for x in inputs):
            return NotImplemented
        result = getattr(ufunc, method)(*_unwrapped(inputs), **_unwrapped(kwargs))
        return kwargs["out"][0] if "out" in kwargs else for_pandas(result)

    def __eq__(self, other: Any) -> Any:
        return (
            self.numbers == other if other is None or type(other) is str else np.equal(self, other)
        )

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return function(*_unwrapped(args), **_unwrapped(kwargs))

    def round(self, decimals: int = 0, *args: Any, **kwargs: Any) -> "Column":
        return Column(np.round(self.numbers, decimals))

    def _reduce(self, name: str, *, skipna: bool = True, keepdims: bool = False, **kw: Any) -> Any:
        if name not in REDUCTIONS:
            result = getattr(self._plain(name), name)(skipna=skipna, **kw)
        else:
            result = REDUCTIONS[name](self.numbers[~self.isna()] if skipna else self.numbers, **kw)
        return for_pandas(as_array([result])) if keepdims else result

    def _accumulate(self, name: str, *, skipna: bool = True, **kwargs: Any) -> "Column":
        known, result = ~self.isna() if skipna else slice(None), self.numbers.copy()
        result[known] = RUNNING[name].accumulate(result[known])
        return Column(result)

    def _quantile(self, qs: Any, interpolation: str) -> Any:
        return Column(np.nanquantile(self.numbers, qs, method=interpolation))  # type: ignore[call-overload]

    def _groupby_op(self, *, how: str, ngroups: int, ids: Any, min_count: int, **kw: Any) -> Any:
        """pandas also reduces along a frame's rows with this."""
        order = np.argsort(ids, kind="stable")
        edges = np.searchsorted(ids[order], np.arange(ngroups + 1))
        groups = [order[start:stop] for start, stop in pairwise(edges)]
        options = {key: kw[key] for key in kw.keys() & {"skipna", "ddof"}}
        if how in RUNNING:
            result = Column(np.full(len(self), math.nan))
            for rows in groups:
                result[rows] = self[rows]._accumulate(how, **options)
            return result
        if how not in REDUCTIONS:
            places = {"first": 0, "last": -1}
            if how not in places or min_count > 1:
                return self._plain_groups(how, ids, ngroups, min_count, kw)
            parts = [
                self[rows].dropna() if kw.get("skipna", True) else self[rows] for rows in groups
            ]
            return Column([part[places[how]] if len(part) else math.nan for part in parts])
        results = [
            self[rows]._reduce(how, **options) if self[rows].count() >= min_count else math.nan
            for rows in groups
        ]
        return for_pandas(as_array(results))

    def count(self) -> int:
        return int(np.sum(~self.isna()))

    def _plain_groups(self, how: str, ids: Any, ngroups: int, min_count: int, options: Any) -> Any:
        if how not in ("rank", "idxmax", "idxmin"):  # No gradient flows through these.
            self._refuse(f"groupby().{how}")
        plain = pd.arrays.FloatingArray(self._values_for_argsort(), self.isna())
        options |= {"how": how, "ids": ids, "ngroups": ngroups, "min_count": min_count}
        return np.asarray(plain._groupby_op(**options))


def _of_the_array(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(self.numbers, name)(*args, **kwargs)


for _name in ("cumsum", "dot", "max", "mean", "min", "prod", "reshape", "std", "sum", "var"):
    setattr(Column, _name, _of_the_array(_name))


def _without_na(x: Any) -> Any:
    if x is None or x is pd.NA:
        return math.nan
    is_boxed = isinstance(x, list) or (type(x) is np.ndarray and x.dtype == object and x.ndim)
    return list(map(_without_na, x)) if is_boxed else x


def _unwrapped(arguments: Any) -> Any:
    return structure.mapped(lambda x: x.numbers if isinstance(x, Column) else x, arguments)


def for_pandas(result: Any) -> Any:
    """An array as pandas can hold it."""
    if type(result) is not ValueArray:
        return tuple(map(for_pandas, result)) if type(result) is tuple else result
    return Column(result)


def call_ufunc(ufunc: Any, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A ufunc of something of ours and a Series or a DataFrame, whose labels the result keeps."""
    like, *others = [x for x in inputs if hasattr(x, "iloc")]
    if others or method != "__call__" or kwargs or ufunc.nout > 1:
        raise refusal(f"this use of {ufunc.__name__} on pandas' objects", inputs)
    has_gaps = like.isna().any(axis=None)
    numbers = as_array(like.to_numpy(na_value=math.nan) if has_gaps else like)
    result = ufunc(*(numbers if x is like else x for x in inputs))
    if ufunc is not np.matmul:
        return _labelled(result, like.axes, like.name if like.ndim == 1 else None)
    if like.ndim == 1:
        return result
    axes = [like.index, None] if inputs[0] is like else [None, like.columns][-result.ndim :]
    return _labelled(result, axes, None)


def _labelled(array: Any, axes: list[Any], name: Any) -> Any:
    if array.ndim == 1:
        return pd.Series(for_pandas(array), axes[0], name=name)
    frame = pd.DataFrame(dict(enumerate(map(for_pandas, array.T))), axes[0])
    return frame if axes[1] is None else frame.set_axis(axes[1], axis=1)

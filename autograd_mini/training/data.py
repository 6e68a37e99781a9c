"""Users' data, in whatever container, as checked arrays of floats."""

import reprlib
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd_mini.arrays.operands import is_ours
from autograd_mini.engine import Value, calls
from autograd_mini.engine.coercion import real
from autograd_mini.engine.evaluation import is_differentiating
from autograd_mini.engine.structure import RECORDED
from autograd_mini.engine.table import equal
from autograd_mini.engine.value import lift
from autograd_mini.nn import columns
from autograd_mini.nn.columns import Names
from autograd_mini.nn.losses import Loss

Table = NDArray[np.float64]
_MOST_DIMENSIONS = 32  # NumPy's own limit, before 2.0.


@dataclass(frozen=True)
class Dataset:
    xs: Table
    """C-contiguous, of shape (rows, *the shape of a row)."""
    ys: Table

    def __len__(self) -> int:
        return len(self.xs)


def column_names(data: Any) -> Names | None:
    """Of a frame, or of a list of a frame's rows."""
    if isinstance(data, list | tuple):
        return columns.as_names(data[0].index) if data and columns.is_series(data[0]) else None
    # An Arrow table's `columns` are the data themselves; a Series has cells for attributes.
    attribute = "column_names" if hasattr(type(data), "column_names") else "columns"
    return (
        None if columns.is_series(data) else columns.as_names(getattr(data, attribute, ())) or None
    )


def in_order(data: Any, names: Names | None, what: str = "xs", kept_in: str = "input_names") -> Any:
    """Data that names its columns, with them in the order of `names`; other data as it is."""
    if not names:
        return data
    if isinstance(data, list | tuple):
        if not any(hasattr(kind, "iloc") for kind in set(map(type, data))):
            return data
        return [
            columns.row_in_order(row, names, f"row {i} of {what}", kept_in)
            if columns.is_series(row)
            else row
            for i, row in enumerate(data)
        ]
    given = column_names(data)
    order = given and columns.positions(given, names, what, kept_in)
    return np.asarray(data)[:, order] if order else data


def require_paired(xs: Any, ys: Any, names: tuple[str, str] = ("xs", "ys")) -> None:
    """Rows pair by position, which is surely a slip if only one side has been shuffled."""
    if not (hasattr(xs, "iloc") and hasattr(ys, "iloc")) or xs.index.equals(ys.index):
        return
    if len(xs) == len(ys) and set(xs.index) == set(ys.index) and [*xs.index] != [*ys.index]:
        raise ValueError(
            f"{names[0]} and {names[1]} have the same row labels in different orders; line them "
            "up with ys.loc[xs.index], or pass ys.to_numpy() to pair them by position"
        )


def is_masked(data: Any) -> bool:
    """Whether anything in an array or in nested lists is masked. `np.asarray` would unmask it."""
    level = [data]
    for _ in range(_MOST_DIMENSIONS):
        kinds = set(map(type, level))
        if any(issubclass(k, np.ma.MaskedArray) for k in kinds) and any(
            map(np.ma.is_masked, level)
        ):
            return True
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            break
        level = [*chain.from_iterable(x for x in level if isinstance(x, list | tuple))]
    return False


def as_rows(data: Any, name: str, *, keep_values: bool = False) -> Table:
    """A row of any shape for each example. Flat data is one column.

    With `keep_values`, data that holds Values gives an array of objects, with those Values in it.
    """
    if hasattr(data, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    if not _is_sequence(data):
        raise TypeError(f"{name} must be a list, an array or a frame of rows, not {data!r:.60}")
    rows: Any = data if hasattr(data, "__array__") else list(data)
    if is_ours(rows) and rows.dtype.kind in "bi":  # NumPy would ask a recording for each number.
        rows = rows * 1.0
    if not len(rows):
        raise ValueError(f"{name} is empty; it needs at least one row")
    try:
        table = None if is_masked(rows) else np.asarray(rows)
    except ValueError:
        table = None
    if table is None or table.dtype.kind not in "biuf":
        is_iterable_by_row = table is None or isinstance(rows, list)
        table = _read_rows(rows if is_iterable_by_row else table, name, keep_values)
    if not table.size:
        raise ValueError(f"{name} has shape {table.shape}; each row must hold at least one number")
    table = table[:, None] if table.ndim == 1 else table
    if table.dtype == object:
        numbers = np.reshape([0 if isinstance(x, RECORDED) else x for x in table.flat], table.shape)
    else:
        numbers = table = np.require(table, float, ["C", "A", "E"])
    _require(np.isfinite(numbers), numbers, name, "fill it in or drop the row")
    return table


def as_table(data: Any, name: str, *, keep_values: bool = False) -> Table:
    """Like `as_rows`, where each row must be flat."""
    table = as_rows(data, name, keep_values=keep_values)
    if table.ndim > 2:
        raise ValueError(f"{name} has shape {table.shape}; each row must be a flat list of numbers")
    return table


class Whole(np.float64):
    """A whole number of the data. It is a float like the others, and also serves as an index."""

    __slots__ = ()
    __index__ = np.float64.__int__


def as_given(row: Iterable[Any]) -> list[Any]:
    """A flat row as a model gets it. Its floats are NumPy's, whose arithmetic follows IEEE."""
    return [Whole(x) if type(x) is np.float64 and x.is_integer() else x for x in row]


def shaped(numbers: Iterable[Any], shape: tuple[int, ...]) -> list[Any]:
    """A row as a model gets it, from its numbers in order."""
    row = as_given(numbers)
    for length in reversed(shape[1:]):
        row = [row[i : i + length] for i in range(0, len(row), length)]
    return row


def as_lists(row: Any) -> list[Any]:
    return as_given(row) if row.ndim == 1 else [*map(as_lists, row)]


def as_targets(table: Table, name: str, loss: Loss, outputs: int) -> Table:
    """The targets as the loss reads them; a class label becomes a row of 0s and one 1."""
    width = table.shape[1]
    if loss.targets == "class":
        if outputs == 1:
            raise ValueError('"cross_entropy" needs an output for each class; for one, use "bce"')
        if width == 1:
            shares = _one_hot(table, outputs)
            is_label = shares.sum(axis=1, keepdims=True) == 1
            _require(
                is_label, table, name, f"with {outputs} outputs, labels are 0 to {outputs - 1}"
            )
            return shares
    if width != outputs and loss.targets != "any":
        raise ValueError(
            f"the model has {outputs} output(s) but each row of {name} has {width} target(s); "
            'give a target for each output, or class labels with loss="cross_entropy"'
        )
    if loss.targets == "sign":
        _require(abs(table) == 1, table, name, '"hinge" takes -1 and 1; from 0 and 1, use 2*y - 1')
    elif loss.targets in ("probability", "class"):
        _require(
            (table >= 0) & (table <= 1), table, name, f'"{loss.name}" takes targets from 0 to 1'
        )
    if loss.targets == "class":
        totals = table.sum(axis=1, keepdims=True)
        _require(abs(totals - 1) < 1e-5, totals, name, "the row's shares must add up to 1")
        return np.asarray(table / totals)
    return table


def _one_hot(labels: Table, classes: int) -> Table:
    if labels.dtype != object:
        return np.asarray(labels == np.arange(classes), dtype=float)
    # As operations, so that one trace serves every label.
    rows = [[equal(lift(label), float(k)) for k in range(classes)] for [label] in labels]
    return np.array(rows, dtype=object)


def _require(is_fine: Any, table: Table, name: str, advice: str) -> None:
    if not is_fine.all():
        row, *place = index = np.argwhere(~is_fine)[0].tolist()
        where = f" at {place}" if len(place) > 1 else f" in column {place[0]}"
        where = where if table[row].size > 1 else ""
        raise ValueError(f"row {row} of {name} has {table[*index]:g}{where}; {advice}")


def _is_sequence(x: Any) -> bool:
    is_ordered = isinstance(x, Iterable) and not isinstance(x, str | bytes | Mapping | Set)
    return is_ordered and getattr(x, "ndim", 1) > 0


def _read_rows(rows: Any, name: str, keep_values: bool) -> Any:
    """The slow way, which can say where the data is at fault."""
    cells: list[Any] = []

    def read(part: Any, index: int, depth: int) -> tuple[int, ...]:
        """Add the part's numbers to `cells`, and return its shape."""
        if isinstance(part, Value) and not keep_values:
            part = _number_of(part, name)
        if isinstance(part, RECORDED) and keep_values:
            cells.append(part)
            return ()
        if _is_sequence(part) and depth < _MOST_DIMENSIONS:
            items = np.asarray(part) if hasattr(part, "iloc") else part
            shapes = [read(item, index, depth + 1) for item in items]
            if len(set(shapes)) > 1:
                raise ValueError(f"the parts of row {index} of {name} have different lengths")
            return len(shapes), *(shapes[0] if shapes else ())
        if np.ma.is_masked(part):
            raise ValueError(f"row {index} of {name} is masked; fill it in or drop the row")
        if (number := real(part)) is None:
            raise ValueError(
                f"row {index} of {name} holds {reprlib.repr(part)}, which is not a number; "
                "number text labels from 0, as with pandas.factorize; turn a column of categories "
                "into 0s and 1s, as with pandas.get_dummies; and fill in what is missing"
            )
        cells.append(np.float64(number))
        return ()

    first = None
    for index, row in enumerate(rows):
        shape = read(row, index, 1) or (1,)
        first = first or shape
        if shape != first:
            sizes = [" × ".join(map(str, each)) for each in (shape, first)]
            raise ValueError(
                f"row {index} of {name} has {sizes[0]} number(s) but row 0 has {sizes[1]}; "
                "all rows must have the same shape"
            )
    kind = object if any(isinstance(cell, RECORDED) for cell in cells) else float
    return np.fromiter(cells, kind, len(cells)).reshape(len(rows), *first or ())


def _number_of(value: Value, name: str) -> float:
    if is_differentiating() or calls.needing([value]):
        raise TypeError(
            f"{name} holds Values whose gradient would be lost here; differentiate ag.loss or "
            "ag.predict, or pass the Values' .data"
        )
    return value.data

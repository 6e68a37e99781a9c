"""Users' data, in whatever container, as checked arrays of floats."""

import reprlib
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd_mini.engine import Value
from autograd_mini.engine.ieee import real
from autograd_mini.nn.losses import Loss

Table = NDArray[np.float64]


@dataclass(frozen=True)
class Dataset:
    xs: Table
    ys: Table

    def __len__(self) -> int:
        return len(self.xs)


def column_names(data: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(data, "columns", ()))
    return names if {*map(type, names)} == {str} and len(set(names)) == len(names) else None


def in_order(data: Any, names: tuple[str, ...] | None) -> Any:
    """A frame with just these columns is read by name; anything else, by position."""
    return data[list(names)] if names and set(column_names(data) or ()) == set(names) else data


def as_table(data: Any, name: str) -> Table:
    """A row for each example. Flat data is one column."""
    if hasattr(data, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    is_rows = isinstance(data, Iterable) and not isinstance(data, str | bytes | Mapping | Set)
    if not is_rows or getattr(data, "ndim", 1) == 0:
        raise TypeError(f"{name} must be a list, an array or a frame of rows, not {data!r:.60}")
    rows: Any = data if hasattr(data, "__array__") else list(data)
    if np.ma.is_masked(rows):
        rows = rows.astype(float).filled(np.nan)
    if not len(rows):
        raise ValueError(f"{name} is empty; it needs at least one row")
    try:
        table = np.asarray(rows)
    except ValueError:
        table = _read_cells(rows, name)
    if table.dtype.kind not in "biuf":
        table = _read_cells(rows if isinstance(rows, list) else table, name)
    if table.ndim > 2 or not table.size:
        raise ValueError(f"{name} has shape {table.shape}; each row must be a flat list of numbers")
    table = np.require(table.reshape(len(table), -1), float, ["C", "A", "E"])
    _require(np.isfinite(table), table, name, "fill it in or drop the row")
    return table


def as_targets(table: Table, name: str, loss: Loss, outputs: int) -> Table:
    """The targets as the loss reads them; a class label becomes a row of 0s and one 1."""
    width = table.shape[1]
    if loss.targets == "class":
        if outputs == 1:
            raise ValueError('"cross_entropy" needs an output for each class; for one, use "bce"')
        if width == 1:
            is_label = (table >= 0) & (table < outputs) & (table % 1 == 0)
            _require(
                is_label, table, name, f"with {outputs} outputs, labels are 0 to {outputs - 1}"
            )
            return np.asarray(table == np.arange(outputs), dtype=float)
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


def _require(is_fine: Any, table: Table, name: str, advice: str) -> None:
    if not is_fine.all():
        row, column = np.argwhere(~is_fine)[0]
        where = f" in column {column}" if table.shape[1] > 1 else ""
        raise ValueError(f"row {row} of {name} has {table[row, column]:g}{where}; {advice}")


def _read_cells(rows: Iterable[Any], name: str) -> Table:
    """The slow way, which can say where the data is at fault."""
    table: list[list[float]] = []
    for index, row in enumerate(rows):
        is_flat = isinstance(row, str | bytes | Mapping | Set) or not isinstance(row, Iterable)
        cells = [row] if is_flat or getattr(row, "ndim", 1) == 0 else list(row)
        if table and len(cells) != len(table[0]):
            raise ValueError(
                f"row {index} of {name} has {len(cells)} number(s) but row 0 has {len(table[0])}; "
                "all rows must have the same length"
            )
        table.append([])
        for cell in cells:
            number = cell.data if isinstance(cell, Value) else real(cell)
            if number is None:
                raise ValueError(
                    f"row {index} of {name} holds {reprlib.repr(cell)}, which is not a number; "
                    "convert text and categories to numbers, and fill in what is missing"
                )
            table[-1].append(number)
    return np.array(table)

"""Reading a frame's columns, or the cells of one of its rows, by name."""

import reprlib
from collections.abc import Sequence
from typing import Any

Names = tuple[str, ...]


def is_series(data: Any) -> bool:
    return getattr(data, "ndim", None) == 1 and hasattr(data, "iloc")


def as_names(labels: Any) -> Names:
    """As text, so that a column 2024 is the same column after a trip through JSON or CSV."""
    return tuple(map(str, labels))


def positions(given: Names, wanted: Sequence[Any], what: str, kept_in: str) -> list[int] | None:
    """Where each wanted column is among those given; None if they are to be read as they stand."""
    wanted = as_names(wanted)
    if given == wanted:
        return None
    position = {name: i for i, name in enumerate(given)}
    if position.keys() == set(wanted) and len(position) == len(given) == len(wanted):
        return [position[name] for name in wanted]
    if position.keys().isdisjoint(wanted) and (_is_unnamed(given) or _is_unnamed(wanted)):
        return None
    faults = {
        "lacks": [name for name in wanted if name not in position],
        "also has": sorted(position.keys() - wanted),
    }
    fault = " and ".join(f"{verb} {reprlib.repr(names)}" for verb, names in faults.items() if names)
    raise ValueError(
        f"the model was fitted on the columns {reprlib.repr(list(wanted))}, but {what} "
        f"{fault or 'cannot be matched to them, as a name repeats'}; rename or select the columns, "
        f"pass .to_numpy() to go by position, or set model.{kept_in} = None to forget the names"
    )


def row_in_order(row: Any, names: Sequence[Any], what: str, kept_in: str) -> list[Any]:
    """The cells of a Series, in the order of `names`."""
    cells, order = row.to_numpy(), positions(as_names(row.index), names, what, kept_in)
    return [*(cells if order is None else cells[order])]


def _is_unnamed(names: Names) -> bool:
    """pandas numbers the columns of a frame that was given no names."""
    return names == as_names(range(len(names)))

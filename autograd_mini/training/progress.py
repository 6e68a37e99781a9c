"""The progress bar of `fit`."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any


@contextmanager
def progress_bar(epochs: int, shown: bool | None) -> Iterator[Callable[[Sequence[float]], None]]:
    """Gives a function to call with the losses of the epochs just finished."""
    if shown is None:
        shown = hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
    if not shown or sys.stderr is None:  # Even a disabled bar would take a lock and write.
        yield lambda losses: None
        return
    with _bar_type()(total=epochs, unit="epoch", leave=False) as bar:

        def advance(losses: Sequence[float]) -> None:
            bar.set_postfix_str(f"loss={losses[-1]:.4g}", refresh=False)
            bar.update(len(losses))

        yield advance


@cache
def _bar_type() -> Any:
    from tqdm import tqdm

    # tqdm's own lock is from multiprocessing, and making it settles the program's start method.
    return type("Bar", (tqdm,), {"_lock": threading.RLock()})

"""A sparse Jacobian on its way to SciPy."""

from collections.abc import Sequence
from importlib import import_module
from itertools import accumulate
from typing import Any, NoReturn

from autograd_mini.engine import tracing
from autograd_mini.engine.tracing import StandIn
from autograd_mini.engine.value import Value


class Sparse:
    """Compressed rows whose entries may be Values, which SciPy's matrices cannot hold."""

    def __init__(self, data: Any, indices: Any, indptr: Any, shape: tuple[int, int]) -> None:
        self.entries, self.pattern, self.shape = data, (indices, indptr), shape

    @classmethod
    def of_rows(cls, rows: Sequence[dict[int, Any]], width: int) -> "Sparse":
        data = [row[j] for row in rows for j in sorted(row)]
        indices = [j for row in rows for j in sorted(row)]
        return cls(data, indices, [0, *accumulate(map(len, rows))], (len(rows), width))

    def to_scipy(self, data: Any = None) -> Any:
        try:
            sparse = import_module("scipy.sparse")
        except ImportError as error:
            raise ImportError('sparse=True needs SciPy: pip install ".[scipy]"') from error
        if data is None:
            if self._nodes():
                self._refuse()
            data = [x.settle() if isinstance(x, StandIn) else x for x in self.entries]
        return sparse.csr_array((data, *self.pattern), self.shape, dtype=float, copy=True)

    def _nodes(self) -> list[Value]:
        return [x for x in self.entries if isinstance(x, Value)]

    def plain(self) -> Any:
        numbers = [x.data if isinstance(x, Value) else x for x in self.entries]
        matrix = Sparse(numbers, *self.pattern, self.shape)
        return matrix if tracing.current.get() else matrix.to_scipy()

    def _refuse(self) -> NoReturn:
        raise TypeError(
            "this sparse matrix depends on Values from outside the call, which SciPy cannot hold; "
            "wrap the function in ag.plain for plain numbers, or leave sparse=True out"
        )

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        if not self._nodes():
            raise TypeError(
                "a sparse matrix cannot be traced further; return it, and use it outside"
            )
        self._refuse()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.to_scipy(), name)

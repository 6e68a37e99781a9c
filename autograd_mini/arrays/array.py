"""`BareArray`: what `np.asanyarray` makes of a `ValueArray`."""

from typing import Any

import numpy as np

from autograd_mini.engine import border, structure


class BareArray(np.ndarray[Any, Any]):
    """NumPy's own array, of objects. But it hands NumPy's calls back to us."""

    origin: Any = None
    """The array whose elements it shows, if it is read-only."""

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if self.origin is None else self.origin[key]

    def __setitem__(self, key: Any, numbers: Any) -> None:
        (np.asarray(self) if self.origin is None else self.origin)[key] = numbers

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        outs = options.pop("out", ())
        result = getattr(ufunc, method)(
            *(_converted(inputs) if method != "at" else _bare(inputs)), **options
        )
        if not outs:
            return result
        np.copyto(_bare(outs)[0], result)
        return outs[0]

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        writes = function in (np.copyto, np.put, np.putmask, np.place, np.fill_diagonal)
        return function(*(_bare if writes else _converted)(args), **_converted(options))


def _converted(arguments: Any) -> Any:
    as_array = border.arrays().as_array
    return structure.mapped(lambda x: as_array(x) if type(x) is BareArray else x, arguments)


def _bare(arguments: Any) -> Any:
    return [
        x if type(x) is not BareArray else np.asarray(x) if x.origin is None else x.origin
        for x in arguments
    ]


ValueArray = BareArray  # Pickles of release 0.2.0 call it so.

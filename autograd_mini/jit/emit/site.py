"""`Site`: a function being written, and what its code can refer to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd_mini.jit.emit.context import Struct
from autograd_mini.jit.emit.frame import Frame
from autograd_mini.jit.llvm.ir import Function, Reg
from autograd_mini.jit.llvm.machine import Target
from autograd_mini.jit.tape.instructions import Kind, Tape


@dataclass
class Site:
    """With more than one lane, a slot holds one number of several rows. A *panel* is all the slots
    for one such group of rows, and a *tile* is the few panels that are worked on together:

        panel 0: [slot 0: rows 0-15][slot 1: rows 0-15]…   panel 1: [slot 0: rows 16-31]…
    """

    function: Function
    target: Target
    lanes: int
    is_reverse: bool
    table_of: Callable[[Tape, int, bool], Any]
    """The interpreter's table for (a tape, its lanes, whether in reverse)."""
    kept: list[object]
    """What the code refers to by address, and so must keep alive."""

    @property
    def context(self) -> Struct:
        return Struct(self.function.arguments[0])

    @property
    def panels(self) -> Reg:
        return self.function.arguments[5]

    def address_of(self, array: NDArray[np.generic]) -> Reg:
        self.kept.append(array)
        return self.function.pointer(array.ctypes.data)

    def instructions(self, kind: Kind) -> Iterator[Reg]:
        """Emit a handler's loop over its instructions; yield where each one's words are."""
        words, count = self.function.arguments[3:5]
        with self.function.loop(count) as i:
            yield words.at(i * (-kind.width if self.is_reverse else kind.width))

    def each(self, kind: Kind) -> Iterator[tuple[Frame, Reg]]:
        """The same for each panel, with its frame."""
        values, adjoints = self.function.arguments[1:3]
        stride = self.context["stride"]
        with self.function.loop(self.panels if self.lanes > 1 else 1) as panel:
            offset = panel * stride if self.lanes > 1 else 0
            frame = Frame(values.at(offset), adjoints.at(offset), self.lanes)
            for words in self.instructions(kind):
                yield frame, words

    def in_vectors(self, count: Reg) -> Iterator[tuple[Reg, int]]:
        """Emit loops over `count` numbers: whole vectors, then the rest. Yield (first, width)."""
        function, lanes = self.function, self.target.lanes
        whole = count & -lanes
        for first, size, width in (0, whole, lanes), (whole, count - whole, 1):
            with function.when(size > 0), function.loop(size, width) as i:
                yield i + first, width

    def fill(self, start: Reg, count: Reg, number: float) -> None:
        for i, width in self.in_vectors(count):
            start.at(i).store(self.function.constant(number, width))

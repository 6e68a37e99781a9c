"""From a body to a `Nest`: which loops merge, in what order they go, and which lies in lanes."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from autograd_mini.jit.fusion.stages import cost_of
from autograd_mini.jit.fusion.statements import Layout, NestBody
from autograd_mini.jit.tape import nests
from autograd_mini.jit.tape.nests import Affine, Compute, Load, Step, Store, Turns, Within

_UNROLLED_VECTORS, _UNROLLED_COST = 8, 200
_STRIDED, _ACROSS_LANES = 1.5, 8  # The cost for each lane, and for each row.


class Arrangement(NamedTuple):
    """As in a `Nest`."""

    loops: tuple[Turns, ...]
    vector: int
    lanes: int
    rows: int


@dataclass
class Draft:
    """A nest whose loops are still being arranged. Loop 0 goes over the rows."""

    counts: list[int]
    steps: list[Step]
    stores: list[Store]
    arrays: list[Layout]
    is_product: bool
    scale: int = 1

    @classmethod
    def of(cls, body: NestBody, needed: Collection[int], is_product: bool) -> "Draft":
        """With only the stores to the `needed` rows, and the steps that lead to them."""
        arrays = list(body.arrays)
        stores = [store for store in body.stores if arrays[store.array].row in needed]
        used = {i for store in stores for i in (store.step, *store.at.positions)}
        for i, step in reversed(list(enumerate(body.steps))):
            if i in used:
                used.update(getattr(step, "operands", ()), getattr(step, "at", Affine()).positions)
        place = {old: new for new, old in enumerate(sorted(used))}
        draft = cls(list(body.counts), [body.steps[i] for i in place], stores, [], is_product)
        number = {old: new for new, old in enumerate({x.array: 0 for x in draft.accesses()})}
        draft.arrays = [arrays[i] for i in number]
        draft.steps = [_renumbered(step, place, number) for step in draft.steps]
        draft.stores = [_renumbered(store, place, number) for store in stores]
        draft.rename(lambda x: x if x >= 0 else ~place[~x])
        return draft

    def accesses(self) -> list[Load | Store]:
        return [*[step for step in self.steps if isinstance(step, Load)], *self.stores]

    def rename(self, new: Callable[[int], int | None]) -> None:
        """Give each variable another name, or drop it."""

        def renamed(x: Any) -> Any:
            terms = [(name, k) for old, k in x.at.terms if (name := new(old)) is not None]
            return x._replace(at=Affine(x.at.constant, tuple(sorted(terms))))

        self.steps = [renamed(x) if isinstance(x, Load | Within) else x for x in self.steps]
        self.stores = list(map(renamed, self.stores))

    def work(self, lanes: int) -> float:
        """Roughly, its instructions."""
        return math.prod(self.counts) * min(self._cost(x, lanes) for x in range(len(self.counts)))

    def arranged(self, lanes: int, tile: int | None) -> Arrangement:
        """`tile` is how many rows it takes at a time, if not all."""
        while not self.is_product and self._merge_two_loops():
            pass
        loops, places = range(len(self.counts)), [access.at for access in self.accesses()]
        vector = min(reversed(loops), key=lambda loop: self._cost(loop, lanes))
        order = sorted({*loops} - {vector}, key=lambda x: -max(abs(at.factor(x)) for at in places))
        blocks, vectors = [1] * len(loops), math.ceil(self.counts[vector] / lanes)
        inner = [x for x in order if not self.stores[0].at.factor(x)]
        is_short = vectors <= min(_UNROLLED_VECTORS, _UNROLLED_COST / self._cost_of_a_turn())
        if self.is_product and self.stores[0].at.factor(vector) and inner:
            outer = [x for x in order if x not in inner]
            order = [*self._patches(outer, vector, blocks, lanes, tile), *inner]
        elif is_short and not (tile and vector == 0):
            order, blocks[vector] = [vector, *order], self.counts[vector]
        else:
            lanes *= 2  # One vector runs while the other waits.
            order, blocks[vector] = [*order, vector], lanes
        blocks = list(map(min, blocks, self.counts))
        if tile:  # Only the last tile may end inside a block.
            blocks[0] = math.gcd(blocks[0], tile * self.scale)
        found = tuple(Turns(self.counts[x], blocks[x]) for x in order)
        self.rename(lambda x: order.index(x) if x >= 0 else x)
        return Arrangement(found, order.index(vector), lanes, order.index(0))

    def _merge_two_loops(self) -> bool:
        """Two loops become one wherever every position takes them as one."""
        places = [x.at for x in (*self.steps, *self.stores) if isinstance(x, Load | Within | Store)]
        for outer in range(len(self.counts)):
            for inner, count in enumerate(self.counts[1:], 1):
                if outer != inner and all(
                    at.factor(outer) == at.factor(inner) * count for at in places
                ):
                    self._merge(outer, inner)
                    return True
        return False

    def _merge(self, outer: int, inner: int) -> None:
        self.scale *= self.counts[inner] if outer == 0 else 1
        self.counts[outer] *= self.counts[inner]
        del self.counts[inner]
        self.rename(
            lambda x: None if x == outer else (y := outer if x == inner else x) - (y > inner)
        )

    def _cost_of_a_turn(self) -> int:
        costs = [2 * cost_of(x.kind) - 1 if isinstance(x, Compute) else 1 for x in self.steps]
        return sum(costs) + len(self.stores)

    def _cost(self, vector: int, lanes: int) -> float:
        """Roughly, the instructions for each element, if this loop lies in lanes."""
        of_steps, count = nests.loops_of(self.steps), self.counts[vector]
        per_vector, per_row = float(self._cost_of_a_turn()), 2
        for access in self.accesses():
            is_indirect = any(vector in of_steps[i] for i in access.at.positions)
            if is_indirect or access.at.factor(vector) not in (0, 1):
                # A product stores each patch once, after many terms.
                is_rare = self.is_product and isinstance(access, Store)
                per_vector += _STRIDED * min(lanes, count) * (0.05 if is_rare else 1)
            elif isinstance(access, Store) and not access.at.factor(vector):
                per_row += _ACROSS_LANES
                per_vector += 2 * self.is_product
        return (per_vector * math.ceil(count / lanes) + per_row) / count

    def _patches(
        self, outer: list[int], vector: int, blocks: list[int], lanes: int, tile: int | None
    ) -> list[int]:
        """A patch of a matrix product stays in registers while its terms are added."""
        # Of sixteen registers, LLVM spills some if twelve hold totals.
        registers, widths = (24, (4, 3, 2)) if lanes == 8 else (8, (2,))
        vectors = math.ceil(self.counts[vector] / lanes)
        wide = vectors if vectors <= widths[0] else min(widths, key=lambda n: -vectors % n)
        blocks[vector] = wide * lanes
        along = next(x.at for x in self.accesses() if x.at.factor(vector))
        down = [x for x in outer if not along.factor(x)][-1:]
        for x in down:
            count, heights = self.counts[x], [n for n in (8, 6, 4, 3, 2) if n * wide <= registers]
            if tile and x == 0:  # A tile holds whole patches.
                heights = [math.gcd(n, tile) for n in heights]
            blocks[x] = min(heights, key=lambda n: (count + -count % n) * (1 + 0.5 / n))
        return [*[x for x in outer if x not in down], vector, *down]


def _renumbered(x: Any, steps: dict[int, int], arrays: dict[int, int]) -> Any:
    if hasattr(x, "operands"):
        return x._replace(operands=tuple(steps[i] for i in x.operands))
    if isinstance(x, Store):
        x = x._replace(step=steps[x.step])
    return x._replace(array=arrays[x.array]) if isinstance(x, Load | Store) else x

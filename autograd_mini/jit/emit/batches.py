"""The native loop of `Batches`."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from autograd_mini.jit.emit import rows
from autograd_mini.jit.emit.context import DONE, NOT_FINITE, OFF_PATH, Struct, fields
from autograd_mini.jit.emit.handlers import each_row
from autograd_mini.jit.emit.site import Site
from autograd_mini.jit.llvm.ir import FLOAT, INT, POINTER, Reg, Variable
from autograd_mini.jit.llvm.symbols import Term, number, symbolic
from autograd_mini.jit.tape.instructions import Repeat

MAX_SETTINGS = 8
# How the next batch is taken: here; from sums that threads have made; or not at all.
SWEPT, GIVEN, SKIPPED = range(3)
_SLICE = 8_000_000  # The work after which the loop returns to Python.


@dataclass(frozen=True)
class Rule:
    shared: Callable[..., Sequence[Term]]
    """(the step's number from 1, the batch's count of rows, *settings) -> what `each` shares."""
    each: Callable[..., Sequence[Term]]
    """(shared, one Value's summed gradient, *its fixed numbers, *its state) -> its next state."""
    settings: int
    fixed: int
    state: int


class Progress(ctypes.Structure):
    _fields_ = fields(
        # The rows of `fixed`, then two banks of `state`. A step writes the idle bank, which is
        # adopted only if it is finite.
        memory=POINTER, bank=INT, settings=POINTER, steps=INT,
        rows=INT, size=INT, order_stride=INT,
        start=INT, total=FLOAT,  # Within this pass.
        done=INT, passes=INT, floor=FLOAT, ceiling=FLOAT, totals=POINTER,
        mode=INT, given=FLOAT, unknown=INT,
    )  # fmt: skip


def pitch_of(count: int) -> int:
    return count + 8 - count % 8


def loop(kind: Repeat, rule: Rule, first: int, count: int, site: Site) -> None:
    """The rule applies to `count` of the shared numbers, from the `first`."""
    function, context, lanes = site.function, site.context, site.target.lanes
    progress = Struct(context["progress"], Progress)
    body, pitch = kind.body, pitch_of(first + count)
    swept = rows.Tiles(kind, site, may_shuffle=True)
    partials, width, chunk = context["partials"], rows.partial_size(body), context["chunk_rows"]
    goes_on = Variable(function.constant(True))

    def bank(which: Reg) -> Reg:
        return progress["memory"].at((which * rule.state + rule.fixed) * pitch)

    def add_up(start: Reg, size: Reg) -> None:
        """The batch's sums, in the first chunk's place. Its chunks are added in order."""
        with function.when(progress["mode"].equals(SWEPT)):
            context["shared"], at = bank(progress["bank"]), Variable(function.constant(0))
            with function.loop(size, chunk) as done:
                stop = start + (done + chunk).at_most(size)
                swept.sweep(
                    start + done, stop, partials.at(at.get()), lambda _: function.constant(1.0)
                )
                at.set(at.get() + width)
        with function.when(size > chunk), function.loop((size - 1) // chunk) as i:
            other = partials.at((i + 1) * width)
            unknown = (partials.load() < 0.0).select(other.load(), partials.load())
            with function.loop(width, lanes) as k:
                partials.at(k).accumulate(other.at(k).load(lanes))
            partials.store(unknown)

    def apply_rule(size: Reg) -> Reg:
        settings = [progress["settings"].at(i).load() for i in range(rule.settings)]
        counts = [x.convert("sitofp", FLOAT) for x in (progress["steps"] + 1, size)]
        shared = [number(function, x) for x in symbolic(rule.shared, *counts, *settings)]
        old, new = bank(progress["bank"]), bank(1 - progress["bank"])
        columns = [
            partials.at(1 + body.ys),
            *[progress["memory"].at(i * pitch) for i in range(rule.fixed)],
        ]
        columns += [old.at(i * pitch) for i in range(rule.state)]
        results = [new.at(i * pitch + first) for i in range(rule.state)]
        return each_row(site, rule.each, shared, [x.at(first) for x in columns], results, count)

    def count_batch(size: Reg, total: Reg) -> None:
        progress["total"] += total
        progress["start"] += size
        with function.when(progress["start"].equals(progress["rows"])):
            progress["totals"].at(progress["done"]).store(progress["total"])
            progress["done"] += 1
            ends = (progress["total"] <= progress["floor"]) | (
                progress["total"] > progress["ceiling"]
            )
            goes_on.set((progress["done"] < progress["passes"]) & ~ends)
            progress["total"], progress["start"] = 0.0, 0

    def may_go_on() -> Reg:
        return goes_on.get() & context["status"].equals(DONE) & (context["spent"] < _SLICE)

    with function.repeat(may_go_on):
        size = (progress["rows"] - progress["start"]).at_most(progress["size"])
        total, is_alone = Variable(progress["given"]), progress["mode"].equals(SWEPT)
        with function.when(progress["mode"].differs(SKIPPED)):
            add_up(progress["done"] * progress["order_stride"] + progress["start"], size)
            with function.when((partials.load() >= 0.0) & context["status"].equals(DONE)):
                progress["unknown"], context["status"] = (
                    partials.load().convert("fptosi", INT),
                    OFF_PATH,
                )
            with function.when(context["status"].equals(DONE)):
                total.set(partials.at(1).load())
                is_finite = (apply_rule(size) + total.get() * 0.0).equals(0.0)
                with function.when(is_finite):  # A branch, so that the next step need not wait.
                    progress["bank"] = 1 - progress["bank"]
                    progress["steps"] += 1
                with function.when(~is_finite):
                    context["status"] = NOT_FINITE
        context["spent"] += count // 4
        with function.when(context["status"].equals(DONE)):
            count_batch(size, total.get())
        progress["mode"] = SWEPT
        goes_on.set(goes_on.get() & is_alone)
    function.result = context["status"]

"""The native loops over a data set: training and prediction."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from autograd_mini.jit import lower, machine
from autograd_mini.jit.graph import Graph
from autograd_mini.jit.ir import FLOAT, INT, POINTER, Function, Module, Reg, Variable
from autograd_mini.jit.scores import Score
from autograd_mini.jit.stages import Stage
from autograd_mini.jit.tiles import Block, Tile, Workspace

RUNNING, FINISHED, NOT_FINITE = range(3)
# A trainer's memory starts with these columns, each a float for every weight. BANKS is the first of
# two runs of (weights, *the optimiser's memory). A step writes the idle one, adopted if finite.
SUMMED_GRADIENT, LAST_GRADIENT, L2, IS_TRAINED, BANKS = range(5)
MAX_SETTINGS = 8
_CACHED_KERNELS = 64
_TILE_ROWS = 192


@dataclass(frozen=True)
class Network:
    inputs: Block
    stages: tuple[Stage, ...]
    outputs: Block
    weights: int


@dataclass(frozen=True)
class Update:
    """An optimiser's step over all the weights."""

    rates: Graph
    """(step number, *settings) -> what all weights share."""
    rule: Graph
    """(*rates, 1 / divisor, summed gradient, l2, is trained, w, *memory) -> (w, *memory)."""
    remembers: int
    is_detailed: bool
    """Only then does the rule read l2 and is trained, and also return the gradient that it used."""


_FIELDS = {
    POINTER: (
        "memory",  # The kernel's workspace.
        "xs", "ys",  # The data, a row after a row.
        "x_panels", "y_panels",  # The same, as gathered into panels.
        "order",  # Row numbers; those of each epoch start `order_stride` after the last's.
        "results",  # Each epoch's loss, or each row's predictions.
    ),
    INT: (
        "rows", "batch_size", "order_stride", "epochs", "terms_per_row",
        "learning",  # 0 to measure the loss and leave the weights alone.
        "keeps_panels", "has_panels",  # With room for every row, only one epoch need gather them.
        "budget",  # The tiles left before the loop returns to Python.
        "status", "epoch", "batch_start", "position", "steps",
        "bank",  # Which of the two holds the present weights.
    ),
    FLOAT: ("tol", "batch_total", "epoch_total"),
}  # fmt: skip
_C_TYPES: dict[str, Any] = {POINTER: ctypes.c_void_p, INT: ctypes.c_int64, FLOAT: ctypes.c_double}


class State(ctypes.Structure):
    """Where a loop is. It can stop after any tile, and go on from there."""

    _fields_ = (
        *[(name, _C_TYPES[kind]) for kind, names in _FIELDS.items() for name in names],
        ("settings", ctypes.c_double * MAX_SETTINGS),
    )


@dataclass(frozen=True)
class Kernel:
    """Compiled code, which every model of one shape shares, and the memory that it needs."""

    run: Callable[[Any], None]
    workspace: Workspace
    shape: tuple[int, int]
    """Of the columns."""

    def allocate(self) -> Any:
        """The columns, as zeros. The rest of the workspace lies after them in the same memory."""
        columns = _ones(self.workspace.size)[: self.shape[0] * self.shape[1]].reshape(self.shape)
        columns[:] = 0
        return columns

    def allocate_panels(self, block: Block, rows: int = 0) -> Any:
        """Room for a block of data: for this many rows, or for one tile."""
        return _ones(block.room * (rows + self.workspace.panels * self.workspace.panel_rows))


def _ones(size: int) -> Any:
    """Aligned to a cache line. Ones, for the feature that stands for the bias."""
    spare = np.ones(size + 8)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + size]


def trainer(network: Network, score: Score, update: Update, batch_size: int) -> Kernel:
    target = machine.host()
    return _trainer(network, score, update, target, is_narrow=batch_size <= target.lanes)


def predictor(network: Network) -> Kernel:
    return _predictor(network, machine.host())


class _Loop:
    """A function of one State, whose fields it keeps in registers while it runs."""

    def __init__(self, network: Network, columns: int, lanes: int, is_narrow: bool) -> None:
        self.network = network
        self.function = function = Function(Module(), "main", [POINTER])
        self.stride = network.weights + 8 - network.weights % 8
        panel_rows = lanes if is_narrow else 2 * lanes
        self.tile_rows = panel_rows if is_narrow else _TILE_ROWS
        self.workspace = Workspace(lanes, panel_rows, self.tile_rows // panel_rows)
        self.shape = columns, self.stride
        self.workspace.reserve("columns", columns * self.stride)
        self.fields = {
            name: Variable(self.address(name).load(kind=kind))
            for kind, names in _FIELDS.items()
            for name in names
        }
        self.written: dict[str, None] = {}
        self.lanes, self.zero = lanes, function.constant(0.0, lanes)

    def address(self, name: str) -> Reg:
        return self.function.arguments[0].at(getattr(State, name).offset // 8)

    def __getitem__(self, name: str) -> Reg:
        return self.fields[name].get()

    def set(self, **values: Any) -> None:
        for name, value in values.items():
            self.fields[name].set(value)
            self.written[name] = None

    def column(self, index: Reg | int) -> Reg:
        return self["memory"].at(index * self.stride)

    def may_go_on(self) -> Reg:
        self.set(budget=self["budget"] - 1)
        return self["status"].equals(RUNNING) & (self["budget"] > 0)

    def forward(self, end: Reg, weights: Reg, targets: Block | None) -> Tile:
        """Gather the next tile of rows, and run the network on it."""
        rows = (end - self["position"]).at_most(self.tile_rows)
        panels = (rows + (self.workspace.panel_rows - 1)) // self.workspace.panel_rows
        data = {self.network.inputs: "x"} | ({targets: "y"} if targets else {})
        first = self["position"] * self["keeps_panels"]
        starts = {block: self[f"{x}_panels"].at(first * block.room) for block, x in data.items()}
        tile = Tile(
            self.function,
            self.workspace,
            self["memory"],
            weights,
            self.column(SUMMED_GRADIENT),
            rows,
            panels,
            starts,
        )
        with self.function.when(self["has_panels"].equals(0)):
            order = self["order"].at(self["epoch"] * self["order_stride"] + self["position"])
            for block, x in data.items():
                tile.gather(block, self[f"{x}s"], order)
        for stage in self.network.stages:
            stage.forward(tile.apart(), learning=targets is not None)
        return tile

    def finish(self, target: machine.Target) -> Kernel:
        for name in self.written:
            self.address(name).store(self[name])
        run = machine.Code(self.function.module, target).function("main", ctypes.POINTER(State))
        return Kernel(run, self.workspace, self.shape)


@lru_cache(_CACHED_KERNELS)
def _trainer(
    network: Network, score: Score, update: Update, target: machine.Target, is_narrow: bool
) -> Kernel:
    bank_size = 1 + update.remembers
    loop = _Loop(network, BANKS + 2 * bank_size, target.lanes, is_narrow)
    function = loop.function

    def divisor(rows: Reg) -> Reg:
        return (rows * loop["terms_per_row"]).at_least(1).convert("sitofp", FLOAT)

    with function.repeat(loop.may_go_on):
        is_learning = loop["learning"].differs(0)
        end = (loop["batch_start"] + loop["batch_size"]).at_most(loop["rows"])
        bank = loop.column(BANKS + loop["bank"] * bank_size)
        tile = loop.forward(end, bank, score.targets)
        loop.set(batch_total=loop["batch_total"] + score.total(tile))
        with function.when(is_learning):
            for stage in reversed(network.stages):
                stage.backward(tile.apart())
        loop.set(position=loop["position"] + tile.rows)

        with function.when(loop["position"].equals(end) & is_learning):
            idle = loop.column(BANKS + (1 - loop["bank"]) * bank_size)
            probe = _update(loop, update, bank, idle, 1.0 / divisor(end - loop["batch_start"]))
            is_finite = (probe + loop["batch_total"] * 0.0).equals(0.0)
            with function.when(is_finite):  # A branch, so that the next step need not wait for it.
                loop.set(bank=1 - loop["bank"], steps=loop["steps"] + 1)
            with function.when(~is_finite):
                loop.set(status=NOT_FINITE)

        with function.when(loop["position"].equals(end) & loop["status"].equals(RUNNING)):
            total = loop["epoch_total"] + loop["batch_total"]
            loop.set(epoch_total=total, batch_total=0.0, batch_start=end)
            with function.when(end.equals(loop["rows"])):
                loss = total / divisor(loop["rows"])
                loop["results"].at(loop["epoch"]).store(loss)
                loop.set(epoch=loop["epoch"] + 1, epoch_total=0.0, batch_start=0, position=0)
                loop.set(has_panels=loop["keeps_panels"])
                with function.when(loop["epoch"].equals(loop["epochs"]) | (loss <= loop["tol"])):
                    loop.set(status=FINISHED)
    return loop.finish(target)


def _update(loop: _Loop, update: Update, bank: Reg, idle: Reg, scale: Reg) -> Reg:
    """Write the next weights to the idle bank; return 0 if all are finite, else NaN."""
    function, lanes, stride = loop.function, loop.lanes, loop.stride
    step = (loop["steps"] + 1).convert("sitofp", FLOAT)
    settings = [loop.address("settings").at(i).load() for i in range(MAX_SETTINGS)]
    rates = lower.inline(function, update.rates, [step, *settings])
    shared = [function.as_reg(rate, FLOAT, lanes) for rate in (*rates, scale)]
    probe = Variable(loop.zero.convert("bitcast", INT))
    with function.loop(loop.network.weights, lanes) as i:
        gradient, *details = (loop.column(n).at(i) for n in (SUMMED_GRADIENT, L2, IS_TRAINED))
        old = [bank.at(i + n * stride) for n in range(1 + update.remembers)]
        inputs = [*shared, *[column.load(lanes) for column in (gradient, *details, *old)]]
        gradient.store(loop.zero)
        results = lower.inline(function, update.rule, inputs)
        if update.is_detailed:
            loop.column(LAST_GRADIENT).at(i).store(results.pop())
        for n, result in enumerate(results):
            idle.at(i + n * stride).store(result)
            probe.set(probe.get() | (result - result).convert("bitcast", INT))
    return probe.get().convert("bitcast", FLOAT).folded()


@lru_cache(_CACHED_KERNELS)
def _predictor(network: Network, target: machine.Target) -> Kernel:
    """Its only column is the weights. `results` needs room for a whole last panel."""
    loop = _Loop(network, 1, target.lanes, is_narrow=False)
    function, width = loop.function, network.outputs.width
    with function.repeat(loop.may_go_on):
        tile = loop.forward(loop["rows"], loop.column(0), None)
        for first, [outputs] in tile.vectors(network.outputs):
            rows = loop["results"].at((loop["position"] + first) * width)
            with function.loop(width) as k:
                values = outputs.at(k * loop.workspace.panel_rows).load(loop.lanes)
                lower.Place(0, 0, stride=width).write([rows.at(k)], loop.lanes, values)
        loop.set(position=loop["position"] + tile.rows)
        with function.when(loop["position"].equals(loop["rows"])):
            loop.set(status=FINISHED)
    return loop.finish(target)

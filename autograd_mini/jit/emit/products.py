"""The code of a `Product`. In reverse, it is the rule of `dot` with matrices for numbers."""

from autograd_mini.engine import table
from autograd_mini.jit.emit import matmul
from autograd_mini.jit.emit.frame import UNREACHED, Flow, is_reached, shares
from autograd_mini.jit.emit.matmul import Matrix, Panels
from autograd_mini.jit.emit.site import Site
from autograd_mini.jit.llvm.ir import BOOL, Reg, Variable
from autograd_mini.jit.llvm.symbols import number, symbolic
from autograd_mini.jit.llvm.vector_math import fma
from autograd_mini.jit.tape.instructions import Product

_ROWS_AT_ONCE = 4
_VECTORS_AT_ONCE = 4


def _matrix(kind: Product, memory: Reg, words: "Product.Words[Reg]") -> Matrix:
    return Matrix(memory.at(words.matrix), kind.height, kind.length, kind.down, kind.across)


def on_panels(kind: Product, site: Site, words: "Product.Words[Reg]") -> None:
    """Many rows at once. An output that no branch reached is multiplied by 0, not skipped."""
    function, context, lanes = site.function, site.context, site.target.lanes
    values, adjoints = function.arguments[1:3]
    shared, gradient, stride = context["shared"], context["shared_adjoints"], context["stride"]
    out, vector, bias = words.out, words.vector, words.bias

    def panels(memory: Reg, slot: Reg) -> Panels:
        return Panels(memory.at(slot * site.lanes), stride, site.lanes, site.panels)

    def bias_at(memory: Reg, i: Reg) -> Reg:
        return memory.at(bias + i * (kind.bias_step or 0))

    def biases(panel: Reg, i: Reg) -> Reg:
        return bias_at(shared, i).load() if kind.bias_step else function.constant(0.0)

    def result(panel: Reg, i: Reg, x: Reg) -> Reg:
        return number(function, symbolic(table.relu, x)) if kind.rectifies else x

    matrix, inputs = _matrix(kind, shared, words), panels(values, vector)
    if kind.table_pitch:
        start, step = context["panels"].at(vector * site.lanes), kind.table_pitch * site.lanes
        inputs = Panels(start, step, site.lanes, site.panels)
    if not site.is_reverse:
        matmul.multiply(matrix, inputs, lanes, biases, panels(values, out), result)
        return
    by_matrix, by_vector = table.dot.partials(matrix, inputs, None)
    upstream, downstream = panels(adjoints, out), panels(adjoints, vector)

    def earlier(panel: Reg, i: Reg) -> Reg:
        zero = function.constant(0.0)
        return zero if kind.overwrites else downstream.at(panel, i).load(site.lanes) + zero

    def share(panel: Reg, i: Reg, amount: Reg) -> Reg:
        if not kind.has_rectified_vector:
            return amount
        x = inputs.at(panel, i).load(site.lanes)
        [(_, flow)] = shares(table.relu, [x, x], Flow(amount))
        return flow.is_reached().select(flow.amount, 0.0)  # Its reader ignores UNREACHED.

    if kind.vector_varies:
        matmul.multiply(by_vector.transposed(), upstream, lanes, earlier, downstream, share)
    if kind.is_on_a_branch:
        _leave_out_unreached(kind, site, upstream, inputs, downstream)
    if kind.matrix_varies:
        slopes = _matrix(kind, gradient, words)
        gates = panels(values, out) if kind.rectifies else None
        matmul.add_outer_products(slopes, upstream, by_matrix, lanes, context["room"], gates)
    if kind.matrix_varies and kind.bias_step:
        for first, size in matmul.blocks(function, kind.height, _ROWS_AT_ONCE):
            totals = [Variable(function.constant(0.0, site.lanes)) for _ in range(size)]
            with function.loop(site.panels) as panel:
                for i, total in enumerate(totals):
                    total.set(total.get() + upstream.at(panel, first + i).load(site.lanes))
            for i, total in enumerate(totals):
                bias_at(gradient, first + i).accumulate(total.get().folded())


def _leave_out_unreached(
    kind: Product, site: Site, upstream: Panels, inputs: Panels, downstream: Panels
) -> None:
    """A row that took another branch gives and gets no gradient, even if its vector holds NaN."""
    function, lanes = site.function, site.lanes
    with function.loop(site.panels) as panel:
        reached = Variable(function.as_reg(False, BOOL, lanes))
        with function.loop(kind.height) as i:
            reached.set(reached.get() | is_reached(upstream.at(panel, i).load(lanes)))
        with function.when((~reached.get()).any()), function.loop(kind.length) as k:
            for vector, nothing in (inputs, 0.0), (downstream, UNREACHED):
                address = vector.at(panel, k)
                address.store(reached.get().select(address.load(lanes), nothing))


def on_one_row(kind: Product, site: Site, words: "Product.Words[Reg]") -> None:
    """One vector, which lies along the lanes."""
    function, lanes = site.function, site.target.lanes
    values, adjoints = function.arguments[1:3]
    out, vector, bias = words.out, words.vector, words.bias
    matrix, inputs = _matrix(kind, values, words), values.at(vector)
    whole, rest = kind.length - kind.length % lanes, kind.length % lanes

    def forward(first: Reg, size: int) -> None:
        rows, results = [matrix.at(first + i, 0) for i in range(size)], values.at(out + first)
        sums = [Variable(function.constant(0.0, lanes)) for _ in rows]
        for k, vectors in (
            matmul.blocks(function, whole // lanes, _VECTORS_AT_ONCE) if whole else ()
        ):
            for at in [(k + j) * lanes for j in range(vectors)]:
                x = inputs.at(at).load(lanes)
                for row, total in zip(rows, sums, strict=True):
                    total.set(fma(row.at(at).load(lanes), x, total.get()))
        starts = []
        for i, row in enumerate(rows):
            start = function.constant(0.0)
            if kind.bias_step:
                start = values.at(bias + (first + i) * kind.bias_step).load()
            if rest:
                start += (row.at(whole).load(rest) * inputs.at(whole).load(rest)).folded()
            starts.append(start)
        results.store(function.vector(starts))
        matmul.add_lanes(results, [total.get() for total in sums])

    by_matrix, by_vector = table.dot.partials(matrix, inputs, None)

    def reverse(columns: list[Reg], width: int) -> None:
        xs = [by_matrix.at(at).load(width) for at in columns]
        sums = [Variable(function.constant(0.0, width)) for _ in columns]
        any_reached = Variable(function.as_reg(False, BOOL, 1))
        with function.loop(kind.height) as i:
            one = adjoints.at(out + i).load()
            any_reached.set(any_reached.get() | is_reached(one))
            upstream = function.as_reg(one, one.kind, width)
            # UNREACHED × 0 adds nothing. To choose the sum instead would make a masked store, which
            # is very slow on some of AMD's processors.
            reached = is_reached(upstream)
            for at, x, total in zip(columns, xs, sums, strict=True):
                if kind.vector_varies:
                    weights = by_vector.at(i, at).load(width)
                    total.set(fma(upstream, reached.select(weights, 0.0), total.get()))
                if kind.matrix_varies:
                    address = _matrix(kind, adjoints, words).at(i, at)
                    address.store(fma(upstream, reached.select(x, 0.0), address.load(width)))
        with function.when(any_reached.get()):
            for at, total in zip(columns, sums if kind.vector_varies else (), strict=False):
                adjoints.at(vector + at).accumulate(total.get())

    if not site.is_reverse:
        for first, size in matmul.blocks(function, kind.height, _ROWS_AT_ONCE):
            forward(first, size)
        return
    for k, vectors in matmul.blocks(function, whole // lanes, _VECTORS_AT_ONCE) if whole else ():
        reverse([(k + j) * lanes for j in range(vectors)], lanes)
    if rest:
        reverse([function.constant(whole)], rest)
    if kind.matrix_varies and kind.bias_step:
        with function.loop(kind.height) as i:
            adjoints.at(bias + i * kind.bias_step).accumulate(adjoints.at(out + i).load())

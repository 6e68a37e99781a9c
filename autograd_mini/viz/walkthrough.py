"""The forward pass, the backward pass and the update, as steps with their arithmetic."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isnan

from autograd_mini.engine import Value, table
from autograd_mini.text import printable
from autograd_mini.viz import formulas
from autograd_mini.viz.diagram import Arrow, Card, Diagram, Edge, carried, is_live
from autograd_mini.viz.formulas import ATOM, DIGITS, PRODUCT, Formula, digits, listed, summary
from autograd_mini.viz.heat import size
from autograd_mini.viz.recording import record

_ROWS_ONE_BY_ONE = 2


@dataclass(frozen=True)
class Step:
    line: str
    cards: tuple[Card, ...]
    """The cards that get their values, or the one whose gradient grows."""
    arrows: tuple[Arrow, ...] = ()
    gradients: list[float] | None = None
    """The card's gradients so far; None outside the backward pass."""
    values: list[float] | None = None
    """The card's values after an update."""


def steps(root: Value, *, start: Value | None = None) -> str:
    """Every step of the forward pass, then of the backward pass, one to a line."""
    diagram = record(root, start)
    leaves = [card for card in diagram.cards if card.is_leaf]
    sections = {
        "Forward": [_computed(card) for card in sorted(diagram.cards, key=lambda c: not c.is_leaf)],
        "Backward": [step.line for step in backward(diagram)],
        "Gradients": [
            f"{diagram.derivative(c)} = {summary(c.gradients)}"
            for c in leaves
            if not c.is_plain_array
        ],
        "Left in .grad": [remark for card in leaves for remark in card.remarks],
        "Not finite": [card.problem for card in diagram.cards if card.problem],
        "Notes": list(diagram.notes),
    }
    text = "\n".join("\n  ".join([title, *lines]) for title, lines in sections.items() if lines)
    return printable(text)


def forward(diagram: Diagram) -> Iterator[Step]:
    if leaves := [card for card in diagram.cards if card.is_leaf]:
        given = [
            f"{c.name} ({c.grid or f'{len(c.values):,} numbers'})"
            if c.caption or c.grid
            else _computed(c)
            for c in leaves
        ]
        yield Step(f"Given: {listed(given, 8)}", tuple(leaves))
    for card in diagram.cards:
        if card.kind == "group":
            worked = _worked(diagram, card)
            lines = [f"{_heading(card)}.{_in_row(diagram, worked[-1], ' In row {}:')}"]
            if not worked[0].call("neuron") and len(card.results) < len(card.members):
                lines[0] += " It ends with"
            line = "\n".join([*lines, *map(_computed, worked)])
            yield Step(line, (card,), tuple(card.arrows))
        elif not card.is_leaf:
            yield Step(_computed(card), (card,), tuple(card.arrows))


def backward(diagram: Diagram) -> Iterator[Step]:
    return _Backward(diagram).steps()


def update(diagram: Diagram, lr: float) -> Iterator[Step]:
    for card in diagram.cards:
        if card.is_leaf and not card.is_data:
            leaves = card.results or (card,)
            moved = [w.values[0] - lr * w.gradients[0] * (not w.is_data) for w in leaves]
            w = max(leaves, key=lambda w: (not w.is_data, w.values[0] != 0, size(w.gradients[0])))
            line = _update_line(diagram, w, lr)
            if len(leaves) > 1:
                line += f"\nThe other {len(leaves) - 1:,} of {card.name} move likewise."
            yield Step(line, (card,), values=moved)


def _update_line(diagram: Diagram, w: Card, lr: float) -> str:
    value, gradient, name = w.values[0], w.gradients[0], formulas.name(w.name).within(ATOM)
    count = min(10, formulas.digits_needed(abs(value), lr * gradient))  # So that the move shows.
    return (
        f"{name} ← {name} − η·{diagram.derivative(w)} = {digits(value, count)} − {digits(lr)} × "
        f"{formulas.number(gradient).within(ATOM)} = {digits(value - lr * gradient, count)}"
    )


def _heading(card: Card) -> str:
    return card.title().replace("\n×", " ×").replace("\n", ", ")


def _computed(card: Card) -> str:
    if card.caption:
        return f"{_heading(card)}: {card.value_text()}"
    if card.grid:
        return f"{card.title()}: an {card.grid}, with {card.value_text()}"
    if card.is_condition:
        return f"{card.title()}: {card.arithmetic()} is {card.value_text()}"
    return " = ".join(dict.fromkeys([card.title(), card.arithmetic(), card.value_text()]))


def _in_row(diagram: Diagram, card: Card, form: str) -> str:
    return form.format(diagram.rows[card]) if card in diagram.rows else ""


def _is_worked(diagram: Diagram, card: Card) -> bool:
    return diagram.rows.get(card, diagram.worked_row) == diagram.worked_row


def _worked(diagram: Diagram, folded: Card) -> list[Card]:
    """The result that stands as an example for the rest, after the others of its neuron."""

    def interest(card: Card) -> tuple[object, ...]:
        is_on = any(arrow.taken for arrow in card.arrows)
        return _is_worked(diagram, card), isnan(card.values[0]), is_on, size(card.gradients[0])

    example = max(folded.results, key=interest)
    neuron = example.call("neuron")
    own = [card for card in folded.members if neuron in card.calls] if neuron else [example]
    return own[-3:]


class _Backward:
    def __init__(self, diagram: Diagram) -> None:
        self.diagram = diagram
        self.remaining = Counter(arrow.source for card in diagram.cards for arrow in card.arrows)
        self.totals: dict[Card, float] = {}
        """Each single card's gradient so far."""
        self.arrays: dict[Card, list[float] | None] = {}
        self.parts: defaultdict[Card, float] = defaultdict(float)
        for edge in (e for c in diagram.cards for a in c.arrows for e in c.edges(a)):
            self.parts[edge[1].source] += abs(carried(edge))
        self.rules: dict[Card, dict[Arrow, Formula | None]] = {}

    def steps(self) -> Iterator[Step]:
        diagram, root = self.diagram, self.diagram.cards[-1]
        name = formulas.name(diagram.root_name).within(ATOM)
        yield Step(f"∂{name}/∂{name} = 1", (root,), (), root.gradients)
        other_rows: list[Iterator[Step]] = []
        for card in reversed(diagram.cards):
            worked = _worked(diagram, card) if card.kind == "group" else []
            if len(worked) > 1 and any(arrow.slope is None for arrow in card.arrows):
                yield self._through_activation(card, worked)
            for arrow in card.arrows:
                edges = card.edges(arrow)
                if arrow.source.is_plain_array:
                    continue
                if not (arrow.taken and card.reached):
                    line = f"{diagram.derivative(arrow.source)} {_nothing(card, arrow)}"
                    yield self._step(line, arrow, [])
                elif any(single.share for _, single in edges):
                    yield self._step(self._through_arrays(edges), arrow, edges)
                elif arrow.slope is not None:
                    yield self._step(self._product(card, arrow), arrow, edges)
                else:
                    each = self._many_edges(arrow, edges, worked)
                    yield next(each)
                    if (
                        arrow.source.is_leaf
                    ):  # Nothing waits for it, so finish the worked row first.
                        other_rows.append(each)
                    else:
                        yield from each
        for each in other_rows:
            yield from each

    def _step(self, line: str, arrow: Arrow, edges: Sequence[Edge], *, ends: bool = True) -> Step:
        for edge in filter(is_live, edges):
            self.totals[edge[1].source] = self.totals.get(edge[1].source, 0.0) + carried(edge)
            self.arrays[edge[1].source] = edge[1].total
        source = arrow.source
        self.remaining[source] -= ends
        so_far = [
            x
            for card in source.results or (source,)
            for x in self.arrays.get(card) or [self.totals.get(card, 0.0)] * len(card.values)
        ]
        return Step(
            line, (source,), (arrow,), so_far if self.remaining[source] else source.gradients
        )

    def _digits(self, source: Card) -> int:
        return formulas.digits_needed(self.parts[source], source.gradients[0])

    def _makes(self, source: Card, amount: float) -> str:
        text, count = "", self._digits(source)
        if source in self.totals:
            text = f", which makes {digits(self.totals[source] + amount, count)}"
        return digits(amount, count) + text

    def _term(self, edge: Edge, count: int = DIGITS) -> tuple[str, str]:
        """Upstream × slope, in symbols and in numbers."""
        user, arrow = edge
        if user not in self.rules:
            self.rules[user] = dict(zip(user.arrows, user.slope_formulas(), strict=True))
        rule = self.rules[user][arrow] or Formula(self.diagram.derivative(arrow.source, user))
        upstream, slope = (
            digits(user.gradients[0], count),
            formulas.number(arrow.slope or 0.0, count),
        )
        return (
            f"{self.diagram.derivative(user)} × {rule.within(PRODUCT)}",
            f"{upstream} × {slope.within(ATOM)}",
        )

    def _product(self, card: Card, arrow: Arrow) -> str:
        source, amount = card.edges(arrow)[0][1].source, carried((card, arrow))
        target = self.diagram.derivative(source)
        if card.kind == "rest":
            return f"{target} += what the rest of the graph sends back = {digits(amount)}"
        symbols, numbers = self._term((card, arrow), self._digits(source))
        return f"{target} += {symbols} = {numbers} = {self._makes(source, amount)}"

    def _sum(self, edges: Sequence[Edge]) -> str:
        """What some edges add to the one card that they all lead to."""
        source, amount = edges[0][1].source, sum(map(carried, edges))
        if edges[0][0].kind == "rest":
            return self._product(*edges[0])
        shown = edges if len(edges) <= 3 else sorted(edges, key=lambda e: -size(carried(e)))[:2]
        terms = [self._term(edge, self._digits(source)) for edge in shown]
        if others := len(edges) - len(shown):
            rest = digits(amount - sum(map(carried, shown)), self._digits(source))
            terms.append((f"{others:,} smaller terms", rest))
        symbols, numbers = (" + ".join(texts) for texts in zip(*terms, strict=True))
        numbers, target = numbers.replace("+ −", "− "), self.diagram.derivative(source)
        return f"{target} += {symbols} = {numbers} = {self._makes(source, amount)}"

    def _through_arrays(self, edges: list[Edge]) -> str:
        """The edge that carries most stands for the others."""
        user, arrow = edge = max(filter(is_live, edges), key=lambda edge: size(carried(edge)))
        more = f"\nThe other {len(edges) - 1:,} edges here go likewise." * (len(edges) > 1)
        if arrow.share is None:
            return self._sum([edge]) + more
        source, upstream = arrow.source, self.diagram.derivative(user)
        if user.kind == "rest":
            return f"{self.diagram.derivative(source)} = {summary(arrow.share)}, by way of the rest"
        how = f"{upstream}, taken back through {user.formula()}"
        if rule := user.slope_formulas()[user.arrows.index(arrow)]:
            is_spread = not (source.grid and user.grid) or source.grid.shape != user.grid.shape
            how = f"{upstream} × {rule.within(PRODUCT)}, element by element"
            how += " and added up" * is_spread
        amount = summary(arrow.share) if source.grid else self._makes(source, arrow.share[0])
        return f"{self.diagram.derivative(source)} += {how}: {amount}{more}"

    def _through_activation(self, card: Card, worked: list[Card]) -> Step:
        lines = [
            self._sum([(user, arrow)])
            if is_live((user, arrow))
            else f"{self.diagram.derivative(arrow.source)} {_nothing(user, arrow)}"
            for user in reversed(worked[1:])
            for arrow in user.arrows
        ]
        heading = f"Back through the activation{_in_row(self.diagram, worked[0], ', in row {}')}:"
        return Step("\n".join([heading, *lines]), (card,), (), card.gradients)

    def _many_edges(self, arrow: Arrow, edges: list[Edge], worked: list[Card]) -> Iterator[Step]:
        """One example in the worked row. Then, if all rows share the source, what they add."""
        diagram, rows = self.diagram, self.diagram.rows
        live = list(filter(is_live, edges)) or edges
        example = _worked(diagram, arrow.source) if arrow.source.kind == "group" else []

        def interest(edge: Edge) -> tuple[object, ...]:
            user, source = edge[0], edge[1].source
            is_worked = _is_worked(diagram, user) and _is_worked(diagram, source)
            follows_on = source in example, user in worked
            return is_worked, follows_on, edge[1].slope not in (0, 1), size(carried(edge))

        user, single = max(live, key=interest)
        by_row: defaultdict[int | None, list[Edge]] = defaultdict(list)
        for edge in edges:
            by_row[None if single.source in rows else rows.get(edge[0])].append(edge)
        first = by_row.pop(None if single.source in rows else rows.get(user))

        def own(some: list[Edge]) -> list[Edge]:
            return [edge for edge in some if edge[1].source is single.source and is_live(edge)]

        if not any(edge[1].source is single.source for some in by_row.values() for edge in some):
            first += [edge for row in list(by_row) for edge in by_row.pop(row)]  # None shares it.
        by_row = defaultdict(list, sorted(by_row.items(), key=lambda row: not own(row[1])))
        where = _in_row(diagram, user if user in rows else single.source, "Row {}: ")
        line = where + self._sum(own(first) or [(user, single)])
        if others := len({edge[1].source for edge in first}) - 1:
            line += f"\nThe other {others:,} of {arrow.source.name} get theirs likewise."
        yield self._step(line, arrow, first, ends=not by_row)

        target = diagram.derivative(single.source)
        for done in range(_ROWS_ONE_BY_ONE + 1):
            if not by_row:
                return
            row = next(iter(by_row))
            if done < _ROWS_ONE_BY_ONE or len(by_row) == 1:
                part = by_row.pop(row)
                text = self._sum(own(part)) if own(part) else f"{target} gets nothing"
                line = f"The rows add up. Row {row}: {text}" if row else text
            else:
                part = [edge for some in by_row.values() for edge in some]
                amount = self._makes(single.source, sum(map(carried, own(part)), 0.0))
                line = f"The other {len(by_row):,} rows that reach it add up: {target} += {amount}"
                by_row.clear()
            yield self._step(line, arrow, part, ends=not by_row)


def _nothing(card: Card, arrow: Arrow) -> str:
    return f"gets nothing from {card.name}: {why_nothing(card, arrow)[1]}"


def why_nothing(card: Card, arrow: Arrow) -> tuple[str, str]:
    """Why an arrow carries no gradient: in a word or two, and in full."""
    user, single = card.edges(arrow)[-1]
    if not card.reached:
        return "", "no gradient came this way"
    if single.source.is_plain_array:
        return "", "it is data"
    if card.kind == "group" and (relus := [c for c in card.members if c.op is table.relu]):
        user = relus[0] if user.call("neuron") else user
    if user.op is table.relu:
        return "ReLU is off", f"the ReLU is off, and {user.arithmetic()} = 0 has slope 0"
    if user.op is table.detach:
        return "detached", "it is detached"
    if user.is_condition or (user.op is table.where and single.position == 0):
        return "no slope", "a condition has no slope"
    if user.op and single.slope == 0 and not any(each.taken for each in user.arrows):
        return "flat", f"{user.op.name} is flat between its jumps"
    return "not taken", "the branch was not taken"

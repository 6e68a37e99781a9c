"""What stands on a card, and in the legend."""

from autograd_mini.viz import heat, palette
from autograd_mini.viz.diagram import Card, Diagram
from autograd_mini.viz.formulas import ATOM, digits, name, summary
from autograd_mini.viz.heat import HeatMap
from autograd_mini.viz.markup import SIGNS, font, grid, line, table, text
from autograd_mini.viz.palette import FILLS, INK, RED, SLATE

_MAP_GOES_HERE = "#010203"  # The page's script looks for this colour.
_NUMBER_WIDTH = 76  # Points, enough for any sum on the way to a gradient.
_MOST_CELLS_WITH_NUMBERS, _WIDEST_WITH_NUMBERS = 24, 5
_MARK_WIDTH = 42
_KINDS = {"input": "input", "parameter": "parameter", "op": "operation"}


def of_card(card: Card, is_live: bool) -> str:
    gradient = card.gradients[0] if len(card.gradients) == 1 else None
    colours = (INK, palette.of_sign(gradient, text=True)) if card.reached else (SLATE, SLATE)
    width = 28 if is_live else 44  # The page must fit a step's cards on a phone.
    wide = [f"<B>{text(card.title(), 44 if card.caption else width)}</B>"]
    wide += [font(str(card.grid), SLATE, 10)] * bool(card.grid)
    wide += [font(text(remark, width + 8), RED, 10) for remark in remarks(card)]
    if cells := heat.heat_map(card):
        wide.append(_maps(card, cells, is_live))
    rows = [f'<TD COLSPAN="2">{contents}</TD>' for contents in wide]
    many = len(card.values) > 1
    for word, claim in zip(("your value ", "your grad "), card.claims or (), strict=False):
        colour, sign = (
            (RED, " ✗") if claim.is_right is False else (SLATE, " ✓" * bool(claim.is_right))
        )
        rows.append(
            f'<TD ALIGN="RIGHT">{font(word, SLATE, 10)}</TD>'
            f'<TD ALIGN="LEFT">{font(claim.text + sign, colour)}</TD>'
        )
    spare = is_live * _NUMBER_WIDTH * (1 + many)
    numbers = card.value_text(), "none" if card.is_plain_array else summary(card.gradients)
    for word, number, colour in zip(
        ("value", "share" if card.is_share else "grad"), numbers, colours, strict=True
    ):
        title = f"{'right ' * bool(card.claims)}{word}{'s' * many} "
        rows.append(
            f'<TD ALIGN="RIGHT">{font(title, SLATE, 10)}</TD>'
            f'<TD ALIGN="LEFT" WIDTH="{spare}">{font(number, colour)}</TD>'
        )
    return f"<{table(rows)}>"


def remarks(card: Card) -> list[str]:
    found = [f"began here: {card.problem}"] * bool(card.problem) + [card.mark] * bool(card.mark)
    neuron = card.call("neuron")
    if neuron and neuron.health and not card.is_weighted_sum:
        found.append(neuron.health)
    return [*found, *card.remarks]


def _maps(card: Card, cells: HeatMap, is_live: bool) -> str:
    """The values beside the gradients, and the neurons' marks beside those."""
    height, width = cells.shape
    has_numbers = height * width <= _MOST_CELLS_WITH_NUMBERS and width <= _WIDEST_WITH_NUMBERS
    side = 9 if cells.marks or height * width <= 100 else 6 if max(height, width) <= 33 else 4
    across, down = (52, 15) if has_numbers else (max(side, min(18, 54 // width)), side)
    size = across * width, down * height
    if is_live:
        maps = [grid([_box(*size, _MAP_GOES_HERE)], *size)] * 2
    else:
        maps = []
        for numbers in map(cells.shown, (card.values, card.gradients)):
            boxes = [
                _box(across, down, palette.shade(share), _number(x, share) * has_numbers)
                if cell
                else _box(across, down, "transparent")
                for cell, x, share in zip(cells.names, numbers, heat.shares(numbers), strict=True)
            ]
            lines = ["".join(boxes[i : i + width]) for i in range(0, len(boxes), width)]
            maps.append(grid(lines, *size))
    titles = [font(word, SLATE, 10) for word in ("values", "grads")]
    if card.is_plain_array:
        return maps[0]
    if cells.marks:
        marks = [_box(_MARK_WIDTH, down, "transparent", m and font(m, RED, 7)) for m in cells.marks]
        titles, maps = [*titles, ""], [*maps, grid(marks, _MARK_WIDTH, size[1])]
    if width > 33 and not cells.marks:
        return table([f"<TD>{x}</TD>" for pair in zip(titles, maps, strict=True) for x in pair])
    return table(["".join(f"<TD>{x}</TD>" for x in row) for row in (titles, maps)], 0, 3)


def _box(width: int, height: int, colour: str, contents: str = "") -> str:
    size = f'FIXEDSIZE="TRUE" WIDTH="{width}" HEIGHT="{height}"'
    fill = "" if colour == "transparent" else f' BGCOLOR="{colour}"'
    return f"<TD {size}{fill}>{contents}</TD>"


def _number(x: float, share: float) -> str:
    return font(digits(x, 2), INK if share < 0.45 else "white", 9)


def explanations(diagram: Diagram) -> list[str]:
    """The sentences that this diagram needs, for the legend of a picture and of the page."""
    cards = diagram.cards
    maps = [cells for card in cards if (cells := heat.heat_map(card))]
    healths = {n.health for c in cards for m in c.members or (c,) if (n := m.call("neuron"))}
    needed = {
        "A range, such as 1 to 5, goes from the smallest of a card's numbers to the largest.": any(
            len(card.values) > 1 for card in cards
        ),
        "In a heat map, the stronger the colour, the larger the number; red is not finite.": maps,
        "A line of a layer's map is one neuron: its weights, and last its bias.": any(
            card.members[0].cell and card.members[0].cell[0].neurons
            for card in cards
            if card.caption and card.members
        ),
        "In a large matrix, a cell shows the number with the largest gradient in its patch.": any(
            cells.is_thinned for cells in maps
        ),
        "Positions in an array count from 0, as in NumPy.": any(card.grid for card in cards),
        "A dead neuron has slope 0 in every row here.": "dead" in healths,
        "A saturated neuron has almost no slope in nine rows of ten.": "saturated" in healths,
        "A share is what this part alone gives a gradient.": any(card.is_share for card in cards),
        "Rows are counted from 1.": diagram.rows,
    }
    return [sentence for sentence, is_needed in needed.items() if is_needed]


def meaning_of_grad(diagram: Diagram) -> str:
    return f"grad: how fast {name(diagram.root_name).within(ATOM)} changes with the card's value."


def legend(diagram: Diagram) -> str:
    kinds = {card.kind for card in diagram.cards}
    keys = "".join(
        f'<TD BORDER="1" COLOR="{SLATE}" BGCOLOR="{FILLS[kind]}"> {word} </TD>'
        for kind, word in _KINDS.items()
        if kind in kinds
    )
    lines = [
        " ",
        table([f"{keys}<TD>{text(meaning_of_grad(diagram), 80)}</TD>"], spacing=4),
        line("An arrow's number is its slope;", *SIGNS),
        "The thicker the arrow, the more gradient it carries.",
        *(text(sentence, 100) for sentence in explanations(diagram)),
        *(f"<B>{text(note, 80)}</B>" for note in diagram.notes),
    ]
    return f"<{font(table([f'<TD>{each}</TD>' for each in lines]), SLATE)}>"

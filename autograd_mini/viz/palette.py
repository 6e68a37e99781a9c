"""The colours. Blue and orange are Okabe and Ito's, which colour-blind readers can tell apart."""

BLUE, ORANGE, VERMILION = "#0072b2", "#e69f00", "#d55e00"
CLASSES = (ORANGE, BLUE, "#009e73", "#cc79a7", "#56b4e9", VERMILION, "#f0e442", "#7f7f7f",
           "#332288", "#999933", "#882255", "#44aa99")  # fmt: skip
RUNS = (BLUE, ORANGE, "#009e73", "#cc79a7", VERMILION, "#56b4e9", "#000000", "#8c8c00")
DARK_ORANGE = "#9a6700"  # For text, which the true orange is too pale for.
INK, SLATE, GREY = "#1f2328", "#59636e", "#a8afb7"
FILLS = {"input": "#e3f4ee", "parameter": "#f8e9f2", "op": "#f6f8fa", "group": "#f6f8fa"}
FILLS["rest"] = FILLS["op"]
RED = "#b42318"  # For warnings in text.


def of_sign(number: float | None, *, text: bool = False) -> str:
    if number is None or number == 0:
        return SLATE
    if number != number:
        return VERMILION
    return BLUE if number > 0 else DARK_ORANGE if text else ORANGE


def shade(share: float) -> str:
    """From orange at −1 through white to blue at 1; red for NaN."""
    if share != share:
        return RED
    strength, full = abs(share) ** 0.5, bytes.fromhex((BLUE if share > 0 else ORANGE)[1:])
    return "#" + bytes(round(255 + (part - 255) * strength) for part in full).hex()

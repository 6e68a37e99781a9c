"""Graphviz's HTML-like labels."""

import html
import re
import unicodedata

from autograd_mini.viz.palette import BLUE, DARK_ORANGE

FONT = "DejaVu Sans,Verdana,sans-serif"  # A wide font, so that a viewer's substitute still fits.
MAX_LABEL = 400


def text(label: str, width: int = 44) -> str:
    """A user's text as the contents of an HTML-like label, where it stays text."""
    label = label if len(label) <= MAX_LABEL else f"{label[:MAX_LABEL]}…"
    lines = []
    for raw in label.splitlines():
        # XML has no way to write control characters or lone surrogates.
        clean = "".join(
            "�" if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in raw.expandtabs(4)
        )
        lines += re.findall(rf".{{1,{width}}}(?: |$)|.{{{width}}}", clean) or [" "]
    # Graphviz expands \N and its like even here, and old versions trip over a lone bracket.
    escaped = (html.escape(each).replace("\\", "\\\\").replace("]", "&#93;") for each in lines)
    return "<BR/>".join(escaped) or " "


def font(contents: str, colour: str, size: int | None = None) -> str:
    sized = f' POINT-SIZE="{size}"' if size else ""
    return f'<FONT COLOR="{colour}"{sized}>{contents}</FONT>'


def table(rows: list[str], spacing: int = 0, padding: int = 1) -> str:
    body = "".join(f"<TR>{cells}</TR>" for cells in rows)
    return f'<TABLE BORDER="0" CELLSPACING="{spacing}" CELLPADDING="{padding}">{body}</TABLE>'


def grid(rows: list[str], width: int, height: int) -> str:
    """A table that keeps its size, where another would spread out to fill its cell."""
    return table(rows, padding=0).replace(
        " ", f' FIXEDSIZE="TRUE" WIDTH="{width}" HEIGHT="{height}" ', 1
    )


def line(*cells: str) -> str:
    """Words in several colours. Each gets a cell, as browsers drop a space between two FONTs."""
    return table(["".join(f"<TD>{cell}</TD>" for cell in cells)], spacing=2)


SIGNS = font("blue is positive,", BLUE), font("orange negative.", DARK_ORANGE)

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
    for line in label.splitlines():
        # XML has no way to write control characters or lone surrogates.
        line = "".join(
            "�" if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in line.expandtabs(4)
        )
        lines += re.findall(rf".{{1,{width}}}(?: |$)|.{{{width}}}", line) or [" "]
    # Graphviz expands \N and its like even here, and old versions trip over a lone bracket.
    escaped = (html.escape(line).replace("\\", "\\\\").replace("]", "&#93;") for line in lines)
    return "<BR/>".join(escaped) or " "


def font(contents: str, colour: str, size: int | None = None) -> str:
    sized = f' POINT-SIZE="{size}"' if size else ""
    return f'<FONT COLOR="{colour}"{sized}>{contents}</FONT>'


SIGNS = f"{font('positive', BLUE)} or {font('negative', DARK_ORANGE)}"

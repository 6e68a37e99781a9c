"""Text that can be printed on any console."""

import sys
import unicodedata

_STAND_INS = {
    "∂": "d",
    "×": "*",
    "·": "*",
    "÷": "/",
    "⁄": "/",
    "−": "-",
    "–": "-",
    "—": "--",
    "±": "+/-",
    "≈": "~",
    "≠": "!=",
    "≤": "<=",
    "≥": ">=",
    "←": "<-",
    "→": "->",
    "′": "'",
    "‘": "'",
    "’": "'",
    "“": '"',
    "”": '"',
    "²": "^2",
    "³": "^3",
    "√": "sqrt",
    "∞": "inf",
    "Σ": "sum",
    "∑": "sum",
    "λ": "lambda",  # Unicode spells it "lamda".
}


def printable(text: str) -> str:
    """`text`, with a readable stand-in for each character that `sys.stdout` cannot encode.

    Redirected output on Windows is cp1252, for one, where ∂E/∂w becomes dE/dw.
    """
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lacking = (char for char in set(text) if not char.encode(encoding, "ignore"))
    return text.translate({ord(char): _stand_in(char) for char in lacking})


def _stand_in(char: str) -> str:
    if char in _STAND_INS:
        return _STAND_INS[char]
    name = unicodedata.name(char, "")
    if name.startswith("GREEK SMALL LETTER "):
        return name.split()[-1].lower()
    if name.startswith("GREEK CAPITAL LETTER "):
        return name.split()[-1].capitalize()
    # Decomposing turns … into three dots, a subscript into its digit and ő into o and an accent.
    parts = "".join(_STAND_INS.get(part, part) for part in unicodedata.normalize("NFKD", char))
    return (parts.encode("ascii", "ignore") or char.encode("ascii", "backslashreplace")).decode()

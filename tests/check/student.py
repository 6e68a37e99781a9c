"""The engine that docs/build-your-own.md ends in. The tests plant mistakes in this text."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(
    r"(?s)```python\n(.*?)```", (ROOT / "docs/build-your-own.md").read_text("utf-8")
)
SOURCE = max(BLOCKS, key=len)


def engine(*changes):
    """Each change is a pair: the right text, and the mistaken one."""
    source, scope = SOURCE, {"__name__": "student"}
    for right, mistaken in changes:
        assert source.count(right) == 1
        source = source.replace(right, mistaken)
    exec(source, scope)
    return scope["Value"]

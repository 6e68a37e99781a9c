"""Rows that are swept many times are put in panels once, where a map's products read them."""

from dataclasses import replace

import numpy as np

from autograd_mini.jit.nodes import Floats, aligned
from autograd_mini.jit.tape.instructions import Apply, Instruction, Product, Repeat, Unrolled

_MOST_COPIED_BYTES = 2**27


def in_panels(kind: Repeat, table: Floats, lanes: int) -> tuple[Repeat, Floats]:
    """The map and its first table, changed only if products alone read that table."""
    body, (count, width) = kind.body, table.shape
    pitch = width | 1  # Odd, so that panels do not compete for cache sets.
    columns = range(body.bound + 1, body.bound + 1 + width)
    if body.is_inline or table.nbytes > _MOST_COPIED_BYTES:
        return kind, table
    steps = [_reading_panels(step, columns, pitch) for step in body.tape]
    if None in steps:
        return kind, table
    panels = aligned((count + -count % lanes) * pitch).reshape(-1, pitch, lanes)
    for lane in range(lanes):  # Those past the last row repeat it.
        panels[:, :width, lane] = table[
            np.arange(lane, len(panels) * lanes, lanes).clip(0, count - 1)
        ]
    body = replace(
        body, tape=body.tape.with_instructions([*filter(None, steps)]), table_pitch=pitch
    )
    return replace(kind, digest=kind.digest + b" in panels", body=body), panels.reshape(-1, pitch)


def _reading_panels(step: Instruction, columns: range, pitch: int) -> Instruction | None:
    """None if it may need those columns among the tile's own slots."""
    kind = step.kind
    if isinstance(kind, Unrolled):
        return step if all(_reading_panels(x, columns, pitch) for x in kind.steps) else None
    if isinstance(kind, Apply):
        return None if any(x in columns for x in step.words) else step
    if not isinstance(kind, Product):
        return None
    words = Product.Words(*step.words)
    inside = [words.vector + k in columns for k in range(kind.length)]
    if not all(inside):
        return None if any(inside) else step
    words = words._replace(vector=words.vector - columns.start)
    return Instruction(replace(kind, table_pitch=pitch), words, step.varies)

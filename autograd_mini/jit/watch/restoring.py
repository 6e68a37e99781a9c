"""Put back what an abandoned trace has changed, so that the function can run afresh."""

import random
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from autograd_mini.jit.watch import probes
from autograd_mini.jit.watch.probes import ABSENT, Probe


def rewinder(generator: object) -> Callable[[], None] | None:
    """What takes a random generator back to its present state."""
    if isinstance(generator, random.Random):
        return partial(random.Random.setstate, generator, random.Random.getstate(generator))
    if isinstance(generator, np.random.RandomState):
        return partial(generator.set_state, generator.get_state(legacy=False))
    if isinstance(generator, np.random.Generator):
        generator = generator.bit_generator
    if isinstance(generator, np.random.BitGenerator):
        return partial(setattr, generator, "state", generator.state)
    return None


def restore(probe: Probe) -> None:
    kind, holder, key, seen = probe.kind, probe.holder, probe.key, probe.seen
    with suppress(TypeError, ValueError, AttributeError):  # What cannot be written stays.
        if kind in (probes.ENTRY, probes.NO_ENTRY):
            holder.pop(key) if seen is ABSENT else holder.__setitem__(key, seen)
        elif kind is probes.LACKS:
            for name in kind.read(holder, key):
                del holder[name]
        elif hasattr(key, "__set__"):
            key.__delete__(holder) if seen is ABSENT else key.__set__(holder, seen)
        elif kind in (probes.PAIRS, probes.EMPTY):
            key.clear(holder)
            for pair in zip(*seen, strict=True):
                key.__setitem__(holder, *pair)
        elif kind in (probes.LIST, probes.ITEMS) and not issubclass(key, dict):
            key.clear(holder)
            (set.update if key is set else key.extend)(holder, seen)
        elif kind is probes.ARRAY:
            shape, dtype, contents = seen
            read = np.fromiter if dtype.hasobject else np.frombuffer
            np.asarray(holder)[...] = read(contents, dtype).reshape(shape)

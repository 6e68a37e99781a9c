"""Setting a model's mode for a while, as `fit` and `predict` do."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from autograd_mini.nn.module import Module, modules_in
from autograd_mini.nn.network import layers_of

_lock = threading.Lock()
_users = Counter[int]()
_before: dict[int, bool | None] = {}


def sensitive(model: Module) -> list[Module]:
    """Its modules that may ask for their mode. A user's own `training` of another kind is no
    mode."""
    found = modules_in(model, lambda module: layers_of(module) is None)
    return [module for module in found if isinstance(module.training, bool)]


@contextmanager
def training(modules: list[Module]) -> Iterator[None]:
    before = [vars(module).get("training") for module in modules]
    try:
        for module in modules:
            _set(module, True)
        yield
    finally:
        for module, mode in zip(modules, before, strict=True):
            _set(module, mode)


@contextmanager
def evaluating(modules: list[Module]) -> Iterator[None]:
    """Several threads may predict at once, so only the last to finish puts a mode back."""
    with _lock:
        for module in modules:
            _before.setdefault(id(module), vars(module).get("training"))
            _users[id(module)] += 1
            _set(module, False)
    try:
        yield
    finally:
        with _lock:
            for module in modules:
                _users[id(module)] -= 1
                if not _users[id(module)]:
                    del _users[id(module)]
                    _set(module, _before.pop(id(module)))


def _set(module: Module, mode: bool | None) -> None:
    if mode is None:
        vars(module).pop("training", None)
    else:
        vars(module)["training"] = mode

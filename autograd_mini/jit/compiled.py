"""`compile`: the same function, natively wherever it repeats itself."""

import sys
from collections.abc import Callable
from functools import cache, cached_property, partial, update_wrapper
from types import MethodType, ModuleType
from typing import Any

from autograd_mini.engine import naming, tracing
from autograd_mini.engine.evaluation import is_differentiating
from autograd_mini.engine.plain import numbers_in
from autograd_mini.jit import points
from autograd_mini.jit.arguments import Call, signature
from autograd_mini.jit.learning import Learner, Stats
from autograd_mini.jit.pace import SHORTEST_REST
from autograd_mini.jit.paths import Miss
from autograd_mini.jit.reasons import Reason
from autograd_mini.jit.tape.instructions import Tape

_journal = tracing.journal.get


def compile(f: Callable[..., Any]) -> "Compiled":
    """Make `f` run as machine code, from the third call that takes the same branches.

    The results are those of `f`. Any other call runs `f` in Python, and may run it once more to
    record it. A recording is used only if it reproduces the real call.
    """
    if not callable(f):
        raise TypeError(f"compile takes a function, not a {type(f).__name__}")
    if autoreload := sys.modules.get("IPython.extensions.autoreload"):
        _follow_reloads(autoreload)
    return f if isinstance(f, Compiled) else Compiled(f)


class Compiled:
    """Call it as you would the function, or call `map` on many points."""

    def __init__(self, f: Callable[..., Any], stats: Stats | None = None) -> None:
        update_wrapper(self, f, updated=())
        self._function, self.stats = f, stats or Stats()
        self._learner = Learner(f, self.stats)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        outer, learner = _journal(), self._learner
        if is_differentiating() or (outer is not None and outer.is_compared):
            return self._nested(args, kwargs)
        pace, cache = learner.pace, learner.cache
        if pace.misses > SHORTEST_REST and pace.rest > 1:  # Not even worth a look.
            pace.rest -= 1
            return learner.plainly(args, kwargs)
        key, inputs, fixed = signature(args, kwargs, cache.pinned)
        for paths in cache.by_key.get(key, ()):
            if paths.holds() and (not paths.is_choosy or paths.admits(inputs)):
                break
        else:
            return learner.missed(Call(args, kwargs, key, inputs, fixed), None, None)
        for condition in paths.conditions:
            if not condition():
                return learner.under_other_settings(Call(args, kwargs, key, inputs, fixed))
        result = paths.last.run(inputs)
        if type(result) is Miss and type(result := paths.search(result, inputs)) is Miss:
            return learner.missed(Call(args, kwargs, key, inputs, fixed), paths, result)
        self.stats.native += 1
        pace.misses, learner.last = 0, paths
        if outer is not None:
            outer.sweeps += paths.last.has_swept
        return result

    def map(self, *columns: Any) -> Any:
        """f at many points, as `ag.map` compiles it. Each argument and result has a row for each
        point; a plain number is shared by all."""
        return points.evaluate(self._over_points, columns)

    @cached_property
    def _over_points(self) -> "Compiled":
        return Compiled(points.OverPoints(self._function), self.stats)

    @property
    def tape(self) -> Tape | None:
        """That of the path that was last compiled or run. Print it to read it."""
        paths = self._learner.last
        return paths.last.tape if paths else None

    def _nested(self, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        journal = _journal()
        before = journal.sweeps if journal else 0
        if tracing.current.get() is None:
            self.stats.eager += 1
            self._learner.explain(Reason.NESTED)
        result = self._function(*args, **kwargs)
        has_swept = journal is not None and journal.sweeps > before
        return numbers_in(result) if has_swept and not is_differentiating() else result

    # As a method, and in pickles

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        # As a decorator, this has taken the function's name, so pickle must find it by that name.
        home = self.__module__, getattr(self, "__qualname__", "")
        if naming.found_at(*home) is not self:
            return Compiled, (self._function,)
        return (_in_main, home[1:], self._carrier) if home[0] == "__main__" else home[1]

    def __setstate__(self, carrier: Callable[[], Callable[..., object]]) -> None:
        if not vars(self):
            Compiled.__init__(self, carrier())

    @cached_property
    def _carrier(self) -> Callable[[], Callable[..., object]]:
        return naming.carrier_for("__main__", getattr(self, "__qualname__", ""), self._function)


def _in_main(name: str) -> Compiled:
    found = naming.found_at("__main__", name)
    return found if isinstance(found, Compiled) else object.__new__(Compiled)


@cache
def _follow_reloads(autoreload: ModuleType) -> None:
    """IPython's %autoreload updates the functions that were imported from a module, by these
    rules. It knows nothing of what is inside a compiled one."""

    def update(old: Compiled, new: Compiled) -> None:
        autoreload.update_generic(old._function, new._function)

    autoreload.UPDATE_RULES.append((partial(autoreload.isinstance2, typ=Compiled), update))

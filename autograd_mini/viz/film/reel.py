"""From the noted weights to the film's frames. Every number in them comes from the engine."""

import base64
import copy
import json
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograd_mini.engine.state import assign
from autograd_mini.nn import modes
from autograd_mini.training.data import Table, column_names
from autograd_mini.training.objective import examples_for
from autograd_mini.viz import classes, document
from autograd_mini.viz.anatomy import health
from autograd_mini.viz.film import thinning
from autograd_mini.viz.film.run import Run, is_lost
from autograd_mini.viz.film.scores import scorer_for
from autograd_mini.viz.film.wiring import Wiring
from autograd_mini.viz.palette import CLASSES

TITLE = "A network learns"
_BYTES_FOR_FRAMES = 2_500_000
_MOST_FRAMES, _FEWEST_FRAMES = 120, 24
_MOST_ROWS, _MOST_POINTS, _MOST_TABLE_ROWS, _MOST_CURVES, _MOST_CLASSES = 2000, 600, 8, 8, 20
_EAGER_WORK = 30_000_000  # Multiply-adds, or some seconds, for all that runs in Python.
# Points along each axis, by the number of inputs: natively, and in Python.
_OUTPUT_SIDES, _NEURON_SIDES = {1: (120, 60), 2: (90, 24)}, {1: (24, 12), 2: (14, 7)}


def page(run: Run) -> str:
    model = copy.deepcopy(run.model)
    with _randomness_kept(), np.errstate(all="ignore"), modes.evaluating(modes.sensitive(model)):
        data = _Reel(run, model).data()
    return document.assemble("film", TITLE, ["maps", "film", "network", "answers"], data)


@contextmanager
def _randomness_kept() -> Iterator[None]:
    """A model of the user's may draw from these, and training may go on after the page is made."""
    own, numpys = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(own)
        np.random.set_state(numpys)


class _Reel:
    def __init__(self, run: Run, model: Any) -> None:
        self.run, self.parameters, self.last = run, model.parameters(), max(run.weights)
        if len(self.parameters) != len(run.weights[0]):
            raise ValueError(
                "the model has other parameters than when its Film was made; make a new one"
            )
        xs, ys = examples_for(model, run.xs, run.ys)
        self.names = (
            model.input_names or column_names(run.xs) or [f"x{i + 1}" for i in range(xs[0].size)]
        )
        assign(self.parameters, run.weights[0])
        self.wiring = wiring = Wiring(model, xs[0])
        affordable = _EAGER_WORK // (max(1, wiring.work) * 4) if wiring.is_slow else _EAGER_WORK
        rows = np.random.default_rng(0).permutation(len(xs))
        rows = np.sort(rows[: min(_MOST_ROWS, max(32, affordable // _MOST_FRAMES))])
        self.xs, self.ys, self.count = xs[rows].reshape(len(rows), -1), ys[rows], len(xs)
        self.dots = np.unique(np.linspace(0, len(rows) - 1, _MOST_POINTS).astype(int))
        is_drawn = xs[0].size <= 2 and xs.ndim == 2 and wiring.is_continuous
        self.ranges = [classes.padded(x, 0.15) for x in xs.T] if is_drawn else []
        self.most_frames = min(
            _MOST_FRAMES, max(_FEWEST_FRAMES, affordable // (300 * is_drawn + 32))
        )
        early = [self._outputs(step) for step in sorted(run.weights)[:2]]
        self.scorer, self.width = scorer_for(run, self.ys, early), early[0].shape[1]
        self.labels, self.threshold = classes.labels_in(ys, self.width, _MOST_CLASSES), 0.0
        self.labels = None if self.labels is None else self.labels[rows]
        # A loop may call its film before its step, and then the weights come one call late.
        self.lag = int(not run.history and run.weights.get(1) == run.weights[0])

    def _outputs(self, step: int) -> Table:
        assign(self.parameters, self.run.weights[step])
        return self.wiring.outputs(self.xs)

    def _loss(self, step: int) -> float | None:
        if self.scorer:
            return self.scorer(self._outputs(step))
        at = max(0, step - self.lag)
        return self.run.losses[at] if at < len(self.run.losses) else None

    def data(self) -> dict[str, object]:
        run, wiring, steps = self.run, self.wiring, sorted(self.run.weights)
        if wiring.is_slow:
            steps = [
                steps[i] for i in thinning.chosen(steps, [0] * len(steps), 2 * self.most_frames)
            ]
        losses = np.array([*map(self._loss, steps)], float)
        curve = dict(zip(steps, losses.tolist(), strict=True))
        if len(run.losses) == self.last > 0:
            # The curve may end in a measured loss only if the reported ones are of that kind:
            # a batch's loss, or one with dropout, is not.
            is_alike = np.isclose(curve[0], run.losses[0]) or not np.isfinite(curve[self.last])
            is_whole = self.scorer and len(self.xs) == self.count
            ending = {self.last: curve[self.last]} if is_whole and is_alike else {}
            curve = ending | dict(enumerate(run.losses, self.lag))
        diverged = self._divergence(curve)
        if self.labels is not None and self.width == 1:
            best = self._outputs(steps[np.nan_to_num(losses, nan=np.inf).argmin()])[:, 0]
            loss = self.scorer.loss.name if self.scorer and (run.loss or run.losses) else None
            self.threshold = classes.threshold(wiring.model, best, self.ys[:, 0], loss)
        count = min(self.most_frames, _BYTES_FOR_FRAMES // _bytes(self._frame(0)))
        shown = {steps[i] for i in thinning.chosen(steps, losses, count - 10)} | {run.kept}
        shown.update(range(diverged - 8, diverged + 1) if diverged else ())
        frames = [self._frame(step) for step in steps if step in shown]
        while _bytes(frames) > _BYTES_FOR_FRAMES:  # Later numbers may be longer than the first.
            del frames[len(frames) // 2]
        frames += [self._frame(run.kept) | {"isKept": True}] if run.kept in run.weights else []
        name = self.scorer.loss.name[:40] if self.scorer else None
        curves = {"training" if run.losses else name: curve, "validation": run.validation}
        is_two = self.labels is not None and self.width == 1
        return {
            "unit": "epoch" if run.history else "step",
            "lossName": name,
            "rows": [len(self.xs), self.count],
            "curves": [_curve(name, points) for name, points in curves.items() if points],
            "diverged": diverged,
            "frames": frames,
            "names": [str(name)[:40] for name in self.names[:16]],
            "ranges": self.ranges,
            "xs": [_numbers(row[:4]) for row in self.xs[self.dots]],
            "ys": [_numbers(row[:_MOST_CURVES]) for row in self.ys[self.dots]],
            "labels": None if self.labels is None else self.labels[self.dots].tolist(),
            "classes": _numbers(np.unique(self.ys)) if is_two else [*range(self.width)],
            "task": "numbers" if self.labels is None else "two classes" if is_two else "classes",
            "threshold": self.threshold,
            "isLogit": bool(is_two and self.threshold == 0 == self.ys.min()),
            "colours": CLASSES,
            "sizes": {i: wiring.sizes[i] for i, _ in wiring.places},
            "activations": {i: wiring.activations[i] for i, _ in wiring.places},
            "places": wiring.places,
            "wires": [[wiring.places.index(end) for end in wire] for wire in wiring.wires],
        }

    def _divergence(self, curve: dict[int, float]) -> int | None:
        """The first step from which the loss is a billion times its start, or is not finite."""
        known = sorted(pair for pair in curve.items() if self.scorer or pair[0] < self.last)
        healthy = max((step for step, loss in known if not is_lost(loss, known[0][1])), default=-1)
        has_failed = self.run.history and self.run.history.has_diverged
        return next(
            (step for step, _ in known if step > healthy), self.last if has_failed else None
        )

    def _frame(self, step: int) -> dict[str, object]:
        loss, outputs, wiring = self._loss(step), self._outputs(step), self.wiring
        weights, starts = wiring.weights(), np.cumsum([0, 0, *wiring.sizes[1:]])
        slopes = np.split(wiring.neurons(self.xs)[:, starts[-1] :].T, starts[1:-1])
        frame: dict[str, object] = {
            "step": step,
            "loss": None if loss is None else document.number(loss),
            "weights": [document.number(weights.get(wire, 0.0), 3) for wire in wiring.wires],
            "health": {
                i: "".join(health(x.tolist(), wiring.activations[i])[:1] or "." for x in slopes[i])
                for i in dict(wiring.places)
            },
        }
        if step in self.run.validation:
            frame["validation"] = document.number(self.run.validation[step])
        if self.labels is not None:
            chosen = outputs.argmax(axis=1) if self.width > 1 else outputs[:, 0] > self.threshold
            chosen = np.where(np.isnan(outputs).any(axis=1), kinds := max(2, self.width), chosen)
            frame["chosen"] = "".join(chr(65 + k) for k in chosen[self.dots])
            frame["counts"] = [
                np.bincount(chosen[self.labels == k], minlength=kinds + 1).tolist()
                for k in range(kinds)
            ]
        if self.ranges:
            field = wiring.outputs(self._grid(_OUTPUT_SIDES, max(1, self.width - 1)))
            frame["outputs"] = list(map(_packed, self._clipped(field).T[:_MOST_CLASSES]))
            columns = np.c_[(grid := self._grid(_NEURON_SIDES, 1)), wiring.neurons(grid)].T
            frame["neurons"] = [
                _packed(columns[starts[i] + j + bool(i) * grid.shape[1]]) for i, j in wiring.places
            ]
        if self.count <= _MOST_TABLE_ROWS and self.xs.shape[1] <= 4 and self.width <= 4:
            frame["table"] = list(map(_numbers, outputs))
        return frame

    def _grid(self, sides: dict[int, tuple[int, int]], maps: int) -> Table:
        side = sides[len(self.ranges)][self.wiring.is_slow]
        side = max(20, round(side / maps**0.5)) if maps > 1 else side
        axes = np.meshgrid(*(np.linspace(low, high, side) for low, high in self.ranges))
        return np.column_stack([axis.ravel() for axis in axes])

    def _clipped(self, outputs: Table) -> Any:
        """A byte for each number must still tell where a boundary lies."""
        if self.labels is None or len(self.ranges) == 1:
            return outputs
        middle = outputs.max(axis=1, keepdims=True) if self.width > 1 else 0.0
        reach = (
            12 * np.ptp(self.ys) if self.threshold == 0 or self.width > 1 else 2 * np.ptp(self.ys)
        )
        return np.clip(outputs - middle, self.threshold - reach, self.threshold + reach)


def _curve(name: str | None, points: dict[int, float]) -> dict[str, object]:
    steps = sorted(points)
    kept = [steps[i] for i in thinning.outline(np.array([points[x] for x in steps]), 300)]
    return {"name": name, "steps": kept, "losses": _numbers(points[step] for step in kept)}


def _numbers(numbers: Any) -> list[float | str]:
    return [document.number(x) for x in numbers]


def _packed(numbers: Table) -> tuple[float, float, str]:
    """(low, high, a byte for each number): 0 is low, 254 is high and 255 is not finite."""
    is_finite = abs(numbers) < 1e300
    low, high = (float(f(numbers[is_finite])) if is_finite.any() else 0.0 for f in (np.min, np.max))
    levels = np.where(is_finite, np.rint((numbers - low) / (high - low or 1.0) * 254), 255)
    return low, high, base64.b64encode(levels.astype(np.uint8).tobytes()).decode()


def _bytes(data: object) -> int:
    return len(json.dumps(data, separators=(",", ":")))

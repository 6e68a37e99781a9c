"""From the noted weights to the film's frames. Every number in them comes from the engine."""

import base64
import copy
import json
import random
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autograd_mini.nn import Module
from autograd_mini.training.data import Table
from autograd_mini.training.objective import objective_for
from autograd_mini.training.predicting import predict
from autograd_mini.viz import classes, document
from autograd_mini.viz.film import thinning
from autograd_mini.viz.film.probes import Probes
from autograd_mini.viz.film.wiring import Wiring
from autograd_mini.viz.palette import CLASSES

TITLE = "A network learns"
_BYTES_FOR_FRAMES = 2_500_000
_MOST_FRAMES, _FEWEST_FRAMES = 120, 24
_MOST_POINTS, _MOST_TABLE_ROWS, _MOST_CURVES, _MOST_CLASSES = 600, 8, 8, 20
_EAGER_WORK = 30_000_000  # Multiply-adds, or some seconds, for all that runs in Python.


@dataclass
class Run:
    model: Module
    xs: Table
    ys: Table
    names: list[str]
    loss: str | Callable[[Any, Any], Any] | None
    unit: str = "step"
    weights: dict[int, "array[float]"] = field(default_factory=dict)
    """By the number of steps taken."""
    losses: "array[float]" = field(default_factory=lambda: array("d"))
    """Of each step, at the weights that it started from."""
    validation_losses: "array[float]" = field(default_factory=lambda: array("d"))


def page(run: Run) -> str:
    with _randomness_kept(), np.errstate(all="ignore"):
        data = _Reel(run).data()
    return document.assemble("film", TITLE, ["maps", "film"], data)


@contextmanager
def _randomness_kept() -> Iterator[None]:
    """A model with dropout draws from these, and training may go on after the page is made."""
    own, numpys = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(own)
        np.random.set_state(numpys)


class _Reel:
    def __init__(self, run: Run) -> None:
        self.run, self.model = run, copy.deepcopy(run.model)
        self.parameters = self.model.parameters()
        self.last = max(run.weights)
        self._wind_to(self.last)
        self.wiring = Wiring(self.model, run.xs[0])
        rows = np.random.default_rng(0).permutation(len(run.xs))[:_MOST_POINTS]
        self.xs, self.ys = run.xs[np.sort(rows)], run.ys[np.sort(rows)]
        self.final = self._outputs()
        self.has_labels = self.ys.shape[1] == 1 < self.final.shape[1]
        self.inputs = run.xs[0].size
        is_drawn = self.inputs <= 2 and run.xs.ndim == 2 and self.wiring.is_continuous
        self.ranges = [classes.padded(x, 0.15) for x in run.xs.T] if is_drawn else []
        self.probes = Probes(self.wiring, self.ranges) if is_drawn else None
        rows_a_frame = 3 + (self.probes.eager_rows if self.probes else 0)
        affordable = _EAGER_WORK // (max(1, self.wiring.work) * rows_a_frame)
        self.most_frames = min(_MOST_FRAMES, max(_FEWEST_FRAMES, affordable))

    def _wind_to(self, step: int) -> None:
        if len(self.parameters) != len(self.run.weights[step]):
            raise ValueError(
                "the model has other parameters than when its Film was made; make a new one"
            )
        for parameter, number in zip(self.parameters, self.run.weights[step], strict=True):
            parameter.data = number

    def _outputs(self) -> Table:
        return predict(self.model, self.xs).reshape(len(self.xs), -1)

    def data(self) -> dict[str, object]:
        run, steps = self.run, sorted(self.run.weights)
        if len(run.losses) == self.last > 0:
            curve = self._curve("training", np.array(run.losses), 0)
            losses = [run.losses[min(step, self.last - 1)] for step in steps]
        else:
            steps = [
                steps[i] for i in thinning.chosen(steps, [0] * len(steps), 2 * self.most_frames)
            ]
            name, losses = self._measured(steps)
            curve = {"name": name, "steps": steps, "losses": _numbers(losses)}
        curves = [curve]
        if len(run.validation_losses) == self.last > 0:
            curves.append(self._curve("validation", np.array(run.validation_losses), 1))
        count = min(self.most_frames, _BYTES_FOR_FRAMES // _bytes(self._frame(self.last, 0.0)))
        frames = [self._frame(steps[i], losses[i]) for i in thinning.chosen(steps, losses, count)]
        while _bytes(frames) > _BYTES_FOR_FRAMES:  # Earlier numbers may be longer than the last.
            del frames[len(frames) // 2]
        wiring = self.wiring
        return {
            "unit": run.unit,
            "curves": curves,
            "frames": frames,
            "names": [name[:40] for name in run.names[:16]],
            "ranges": self.ranges,
            "xs": [_numbers(row.flat[:4]) for row in self.xs],
            "colours": CLASSES,
            "sizes": {i: wiring.sizes[i] for i, _ in wiring.places},
            "activations": {i: wiring.activations[i] for i, _ in wiring.places},
            "places": wiring.places,
            "wires": [[wiring.places.index(end) for end in wire] for wire in wiring.wires],
            **self._targets(),
        }

    def _curve(self, name: str, losses: Table, first: int) -> dict[str, object]:
        kept = thinning.outline(losses, 300)
        return {"name": name, "steps": [first + i for i in kept], "losses": _numbers(losses[kept])}

    def _measured(self, steps: list[int]) -> tuple[str, list[float]]:
        """The loss at each of these steps, for a run that reported none."""
        loss = self.run.loss or ("cross_entropy" if self.has_labels else "mse")
        rows = max(32, _EAGER_WORK // 3 // (max(1, self.wiring.work) * len(steps)))
        sample = np.random.default_rng(0).permutation(len(self.run.xs))[:rows]
        objective, data = objective_for(self.model, self.run.xs, self.run.ys, loss)
        losses = []
        for step in steps:
            self._wind_to(step)
            total = sum(part.data for part in objective.totals(data, np.sort(sample)))
            losses.append(total / objective.divisor(len(sample)))
        over = f" of {len(sample):,} rows" * (len(sample) < len(data))
        return objective.loss.name[:40] + over, losses

    def _targets(self) -> dict[str, object]:
        """The targets, and what kind of thing the outputs are."""
        ys, outputs = self.run.ys, self.final.shape[1]
        is_one_hot = outputs > 1 and np.isin(ys, (0, 1)).all() and (ys.sum(axis=1) == 1).all()
        is_label = self.has_labels and np.isin(ys, range(outputs)).all()
        shown: dict[str, object] = {"ys": [_numbers(row[:_MOST_CURVES]) for row in self.ys]}
        if (is_label or is_one_hot) and outputs <= _MOST_CLASSES:
            labels = self.ys[:, 0] if is_label else self.ys.argmax(axis=1)
            return shown | {"task": "classes", "labels": labels.astype(int).tolist()}
        if outputs == 1 and len(np.unique(ys[:, 0])) == 2:
            self._wind_to(self.last)
            threshold = classes.threshold(self.model, self.final[:, 0], self.ys[:, 0])
            is_logit = threshold == 0 and ys.min() == 0
            return shown | {
                "task": "two classes",
                "threshold": threshold,
                "isLogit": bool(is_logit),
            }
        return shown | {"task": "numbers"}

    def _frame(self, step: int, loss: float) -> dict[str, object]:
        self._wind_to(step)
        weights = self.wiring.weights()
        frame: dict[str, object] = {
            "step": step,
            "loss": document.number(loss),
            "weights": [document.number(weights.get(wire, 0.0), 3) for wire in self.wiring.wires],
        }
        if self.probes:
            frame["outputs"] = list(map(_packed, self.probes.outputs()[:_MOST_CLASSES]))
            frame["neurons"] = list(map(_packed, self.probes.neurons()))
        if len(self.run.xs) <= _MOST_TABLE_ROWS and self.inputs <= 4 and self.final.shape[1] <= 4:
            frame["table"] = list(map(_numbers, self._outputs()))
        return frame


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

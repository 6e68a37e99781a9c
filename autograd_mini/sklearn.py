"""scikit-learn estimators over `MLP` and `fit`. They need the `sklearn` extra."""

import math
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from autograd_mini.nn import MLP, SGD, Adam
from autograd_mini.nn.activations import Activation
from autograd_mini.nn.arguments import non_negative, positive, whole
from autograd_mini.training.data import in_order, is_masked, require_paired
from autograd_mini.training.fitting import fit
from autograd_mini.training.objective import names_for
from autograd_mini.training.predicting import predict

_ACTIVATIONS: dict[Activation, Activation] = {"logistic": "sigmoid", "identity": "linear"}


class _Perceptron(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: Activation = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate_init: float = 0.001,
        max_iter: int = 200,
        random_state: Any = None,
        momentum: float = 0.9,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.momentum = momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change

    def _validated(self, X: Any, y: Any, **options: Any) -> Any:
        _refuse_masked(X, y)
        require_paired(X, y, ("X", "y"))
        return validate_data(self, X, y, **options)

    def _train(self, xs: Any, ys: Any, outputs: int, loss: str, given: tuple[Any, Any]) -> None:
        """`given` is the user's own X and y, which may name their columns."""
        if self.solver not in ("adam", "sgd"):
            raise ValueError(f'solver must be "adam" or "sgd" but is {self.solver!r}')
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        epochs = whole("max_iter", self.max_iter)
        stopping: dict[str, Any] = {}
        if self.early_stopping:
            fraction = positive("validation_fraction", self.validation_fraction)
            kept, held = _split(len(xs), None if loss == "mse" else ys, fraction, seed)
            waits = epochs if self.n_iter_no_change == math.inf else self.n_iter_no_change
            # scikit-learn stops once more than this many epochs have brought nothing.
            patience = whole("n_iter_no_change", waits) + 1
            stopping = {"validation": (xs[held], ys[held]), "patience": patience}
            xs, ys = xs[kept], ys[kept]
        batch = min(
            len(xs), 200 if self.batch_size == "auto" else whole("batch_size", self.batch_size)
        )
        sizes = [
            *(whole("hidden_layer_sizes", n) for n in np.ravel(self.hidden_layer_sizes)),
            outputs,
        ]
        activation = _ACTIVATIONS.get(self.activation, self.activation)
        model = MLP(xs.shape[1], sizes, activation, seed=seed, init="glorot")
        # scikit-learn minimises ½Σ(y − t)² + ½·alpha·Σw², both divided by the batch's rows.
        scale = 2 / outputs if loss == "mse" else 1
        lr, parameters = positive("learning_rate_init", self.learning_rate_init), model.parameters()
        optimizer = (
            Adam(parameters, lr)
            if self.solver == "adam"
            else SGD(parameters, lr / scale, self.momentum)
        )
        self.history_ = fit(
            model, xs, ys, loss, optimizer, epochs, batch_size=batch,
            l2=scale * non_negative("alpha", self.alpha) / (2 * batch), seed=seed, progress=False,
            **stopping,
        )  # fmt: skip
        model.input_names, model.output_names = names_for(model, *given)
        self.model_, self.n_iter_ = model, self.history_.epochs

    def _outputs(self, xs: Any) -> Any:
        check_is_fitted(self, "model_")
        _refuse_masked(xs)
        if not hasattr(self, "feature_names_in_"):  # scikit-learn minds only names that are text.
            xs = in_order(xs, self.model_.input_names, "X")
        return predict(self.model_, validate_data(self, xs, reset=False))


def _refuse_masked(*data: Any) -> None:
    if is_masked(data):
        raise ValueError("the data has masked entries; fill them in or drop their rows")


def _split(count: int, labels: Any, fraction: float, seed: int) -> Any:
    """The rows to train on and those to hold out: a like share of each class, where that can be."""
    rows, size = np.arange(count), math.ceil(fraction * count)
    classes = np.zeros(count) if labels is None else labels
    _, firsts, counts = np.unique(classes, return_index=True, return_counts=True)
    if size > count - len(firsts):
        raise ValueError(
            f"validation_fraction={fraction:g} of {count} sample(s) leaves too few to train on; "
            "lower it, or turn early_stopping off"
        )
    if labels is None or (counts.min() > 1 and size >= len(firsts)):
        return train_test_split(rows, test_size=size, random_state=seed, stratify=labels)
    # A row of each class stays, or a rare class might never be seen.
    held = np.random.default_rng(seed).choice(np.delete(rows, firsts), size, replace=False)
    return np.delete(rows, held), held


class MLPClassifier(ClassifierMixin, _Perceptron):  # type: ignore[misc]
    """A classifier. Once fitted, `model_` is its MLP, which gives logits."""

    def fit(self, X: Any, y: Any) -> Self:
        xs, ys = self._validated(X, y)
        check_classification_targets(ys)
        classes, labels = np.unique(ys, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y holds only one class; a classifier needs at least two")
        outputs, loss = (1, "bce") if len(classes) == 2 else (len(classes), "cross_entropy")
        self._train(xs, labels, outputs, loss, (X, y))
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Any:
        logits = self._outputs(X)
        return expit(np.c_[-logits, logits]) if logits.ndim == 1 else softmax(logits, axis=1)

    def predict(self, X: Any) -> Any:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class MLPRegressor(RegressorMixin, _Perceptron):  # type: ignore[misc]
    """A regressor with one or more targets. Once fitted, `model_` is its MLP."""

    def fit(self, X: Any, y: Any) -> Self:
        xs, ys = self._validated(X, y, multi_output=True, y_numeric=True)
        self._train(xs, ys, 1 if ys.ndim == 1 else ys.shape[1], "mse", (X, y))
        return self

    def predict(self, X: Any) -> Any:
        return self._outputs(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

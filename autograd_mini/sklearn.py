"""scikit-learn estimators over `MLP` and `fit`. They need the `sklearn` extra."""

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
from autograd_mini.training.fitting import fit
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

    def _train(self, xs: Any, ys: Any, outputs: int, loss: str) -> None:
        if self.solver not in ("adam", "sgd"):
            raise ValueError(f'solver must be "adam" or "sgd" but is {self.solver!r}')
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        stopping: dict[str, Any] = {}
        if self.early_stopping:
            xs, held_xs, ys, held_ys = train_test_split(
                xs, ys, test_size=self.validation_fraction, random_state=seed,
                stratify=None if loss == "mse" else ys,
            )  # fmt: skip
            patience = whole("n_iter_no_change", self.n_iter_no_change)
            stopping = {"validation": (held_xs, held_ys), "patience": patience}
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
            model, xs, ys, loss, optimizer, whole("max_iter", self.max_iter), batch_size=batch,
            l2=scale * non_negative("alpha", self.alpha) / (2 * batch), seed=seed, progress=False,
            **stopping,
        )  # fmt: skip
        self.model_, self.n_iter_ = model, self.history_.epochs

    def _outputs(self, xs: Any) -> Any:
        check_is_fitted(self, "model_")
        return predict(self.model_, validate_data(self, xs, reset=False))


class MLPClassifier(ClassifierMixin, _Perceptron):  # type: ignore[misc]
    """A classifier. Once fitted, `model_` is its MLP, which gives logits."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y holds only one class; a classifier needs at least two")
        is_binary = len(classes) == 2
        self._train(X, labels, *((1, "bce") if is_binary else (len(classes), "cross_entropy")))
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
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True)
        self._train(X, y, 1 if y.ndim == 1 else y.shape[1], "mse")
        return self

    def predict(self, X: Any) -> Any:
        return self._outputs(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

"""MLPClassifier beside scikit-learn's: five folds of 200 epochs, compiling included."""

import time
import warnings

import numpy as np
from sklearn import datasets, neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from autograd_mini.sklearn import MLPClassifier
from benchmarks.measure import duration, forget_compiled_code, print_table

SEEDS = range(5)


def cross_validate(estimator, xs, ys):
    forget_compiled_code()
    start = time.perf_counter()
    scores = cross_val_score(make_pipeline(StandardScaler(), estimator), xs, ys, cv=5)
    return scores.mean(), time.perf_counter() - start


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    data = {
        "moons": datasets.make_moons(1000, noise=0.25, random_state=0),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "digits": datasets.load_digits(return_X_y=True),
    }
    rows = []
    for name, (xs, ys) in data.items():
        # Both: 100 ReLU neurons, Adam at 0.001, batches of 200. Neither may stop early.
        runs = [
            [
                cross_validate(MLPClassifier(random_state=seed), xs, ys),
                cross_validate(
                    neural_network.MLPClassifier(random_state=seed, n_iter_no_change=200), xs, ys
                ),
            ]
            for seed in SEEDS
        ]
        (own_score, own_time), (score, seconds) = np.mean(runs, axis=0)
        times = duration(own_time), duration(seconds), f"{seconds / own_time:.1f}×"
        rows.append([name, f"{own_score:.1%}", f"{score:.1%}", *times])
    print_table(["data", "accuracy", "scikit-learn's", "time", "scikit-learn's", "faster by"], rows)


if __name__ == "__main__":
    main()

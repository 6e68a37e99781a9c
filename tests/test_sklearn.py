import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn import neural_network
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import autograd_mini as ag
from autograd_mini import viz
from autograd_mini.sklearn import MLPClassifier, MLPRegressor

XS, YS = make_moons(200, noise=0.2, random_state=0)


@parametrize_with_checks([MLPClassifier(), MLPRegressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_step_means_what_it_does_in_scikit_learn():
    options = {
        "hidden_layer_sizes": (3,),
        "solver": "sgd",
        "alpha": 5,
        "learning_rate_init": 0.1,
        "random_state": 0,
    }
    for kind, ys in (MLPClassifier, YS), (MLPRegressor, np.c_[YS, XS[:, 0], XS[:, 1]]):
        before, after = (
            kind(max_iter=n, momentum=0, **options).fit(XS, ys).model_.state_dict() for n in (1, 2)
        )
        peer = getattr(neural_network, kind.__name__)(momentum=0, **options)
        peer.partial_fit(XS, ys, **({"classes": [0, 1]} if kind is MLPClassifier else {}))
        for i, position in enumerate((0, 2)):
            peer.coefs_[i][:], peer.intercepts_[i][:] = (
                before[f"{position}.weight"].T,
                before[f"{position}.bias"],
            )
        peer.partial_fit(XS, ys)
        np.testing.assert_allclose(after["0.weight"].T, peer.coefs_[0], rtol=1e-10)


def test_early_stopping_and_a_model_ready_to_draw():
    fitted = MLPClassifier(
        (4,), "logistic", learning_rate_init=0.1, max_iter=5000, early_stopping=True, random_state=0
    )
    fitted.fit(XS, np.array(["no", "yes"])[YS])
    assert (fitted.history_.stopped, set(fitted.predict(XS))) == ("patience", {"no", "yes"})
    assert "4 × sigmoid" in viz.network(fitted.model_).source


def test_a_search_scores_the_same_on_a_dask_cluster():
    def scores(jobs):
        pipeline = make_pipeline(
            StandardScaler(), MLPClassifier(learning_rate_init=0.02, random_state=0)
        )
        grid = {"mlpclassifier__hidden_layer_sizes": [(1,), (16,)]}
        search = GridSearchCV(pipeline, grid, cv=3, scoring="neg_log_loss", n_jobs=jobs)
        return search.fit(XS, YS).cv_results_["mean_test_score"].tolist()

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        spread = scores(2)
    assert spread == scores(1)
    assert spread[1] > spread[0]


@pytest.mark.parametrize(
    "ys", [[2, *YS[1:]], [1] + [0] * 199, np.arange(200) % 40], ids=["of 3", "of 2", "many"]
)
def test_early_stopping_trains_on_every_class_however_rare(ys, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "autograd_mini.sklearn.fit",
        lambda *given, **options: seen.append(given[2]) or ag.fit(*given, **options),
    )
    for seed, fraction in enumerate([0.1, 0.75, 0.75]):
        options = {"validation_fraction": fraction, "random_state": seed}
        MLPClassifier((2,), max_iter=1, early_stopping=True, **options).fit(XS, ys)
        assert (set(seen[-1]), len(seen[-1])) == (set(ys), 200 - 200 * fraction)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("waits", [1, 3, np.inf])
def test_early_stopping_waits_as_long_as_scikit_learn(waits):
    options = {"learning_rate_init": 1e-300, "max_iter": 9, "n_iter_no_change": waits}
    ours, theirs = (
        kind((2,), early_stopping=True, random_state=0, **options).fit(XS, YS)
        for kind in (MLPClassifier, neural_network.MLPClassifier)
    )
    assert ours.n_iter_ == theirs.n_iter_ == min(waits + 2, 9)


def test_alpha_is_no_stronger_in_a_short_last_batch():
    # Inputs of 0 leave only the penalty to move the weights, in batches of 4 rows and of 1.
    options = {"solver": "sgd", "momentum": 0, "alpha": 2, "batch_size": 4, "random_state": 0}
    before, after = (
        MLPRegressor((), max_iter=n, learning_rate_init=0.1, **options)
        .fit(np.zeros((5, 1)), np.ones(5))
        .model_.state_dict()["0.weight"]
        for n in (1, 2)
    )
    assert after / before == pytest.approx((1 - 0.1 * 2 / 4) ** 2)


@pytest.mark.parametrize("names", [["a", "b"], [5, 6]])
def test_a_saved_estimators_model_reads_columns_by_name(names, tmp_path):
    frame = pd.DataFrame(XS, columns=names)
    fitted = MLPRegressor((2,), max_iter=1, random_state=0).fit(frame, YS)
    ag.save(fitted.model_, tmp_path / "m.json")
    outputs = ag.predict(ag.load(tmp_path / "m.json"), frame[names[::-1]])
    assert outputs.tolist() == fitted.predict(frame).tolist()
    if names == [5, 6]:  # scikit-learn itself refuses text names in another order.
        assert outputs.tolist() == fitted.predict(frame[[6, 5]]).tolist()


def test_masked_or_mispaired_data_is_refused():
    masked, estimator = np.ma.masked_greater(XS, 1), MLPClassifier((2,), max_iter=1).fit(XS, YS)
    for call in lambda: estimator.fit(masked, YS), lambda: estimator.predict(masked):
        with pytest.raises(ValueError, match="masked"):
            call()
    with pytest.raises(ValueError, match="different orders"):
        estimator.fit(pd.DataFrame(XS).iloc[::-1], pd.Series(YS))

import joblib
import numpy as np
from distributed import Client, LocalCluster
from sklearn import neural_network
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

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

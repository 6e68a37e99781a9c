"""Cross-validation chooses the number of hidden neurons."""

from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from autograd_mini.sklearn import MLPClassifier

xs, ys = make_moons(300, noise=0.3, random_state=0)
network = MLPClassifier(activation="tanh", learning_rate_init=0.02, max_iter=1000, random_state=0)
sizes = [1, 2, 4, 8, 32, 128]

search = GridSearchCV(
    make_pipeline(StandardScaler(), network), {"mlpclassifier__hidden_layer_sizes": sizes}
)
search.fit(xs, ys)

for size, score in zip(sizes, search.cv_results_["mean_test_score"], strict=True):
    print(f"{size:4} neurons: {score:.1%}")
print("Chosen:", search.best_estimator_[-1].model_)

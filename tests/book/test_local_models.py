import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from anchorbook.evaluation.local_models import forest


@pytest.mark.parametrize("weights", [None, 1.0 + np.arange(80) % 3])
def test_the_quick_forest_is_scikit_learns_random_forest(weights):
    X, X_new = np.random.default_rng(0).normal(size=(2, 80, 3))
    for y in (X[:, 0] ** 2, X[:, :2] ** 2):
        theirs = RandomForestRegressor(max_features=0.7, random_state=3).fit(X, y, weights)
        ours = forest(X, y, False, 3, weights, max_features=0.7)
        np.testing.assert_allclose(ours(X_new).squeeze(), theirs.predict(X_new))
    theirs = RandomForestClassifier(random_state=3).fit(X, X.argmax(axis=1), weights)
    ours = forest(X, X.argmax(axis=1), True, 3, weights, max_features="sqrt")
    np.testing.assert_allclose(ours(X_new), theirs.predict_proba(X_new))

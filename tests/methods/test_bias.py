import numpy as np
from sklearn.linear_model import Ridge

import peerage


def test_biases_are_the_ridge_solution(demo):
    design = np.hstack([np.eye(demo.n_users)[demo.users], np.eye(demo.n_items)[demo.items]])
    ridge = Ridge(alpha=5, fit_intercept=False).fit(design, demo.values - demo.values.mean())
    state = peerage.Bias(sweeps=100, device="cpu").fit(demo).state
    np.testing.assert_allclose(np.hstack([state["user"], state["item"]]), ridge.coef_, atol=1e-4)
    pairs = demo.to_frame()
    predicted = peerage.Bias().fit(demo).predict(pairs["user"], pairs["item"])["prediction"]
    expected = (ridge.predict(design) + demo.values.mean().item()).clip(1, 5)
    np.testing.assert_allclose(predicted, expected, atol=2e-3)

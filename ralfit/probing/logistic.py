"""Scikit-learn's logistic regression, whose penalty is `alpha` from release 1.10 on, and was the inverse of `C`."""

from typing import Any


def logistic_regression(penalty: float, **options: Any) -> Any:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(**options)
    return model.set_params(**{"alpha": penalty} if "alpha" in model.get_params() else {"C": 1 / penalty})

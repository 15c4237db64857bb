"""Multinomial logistic regression with an L1 penalty, by scikit-learn."""

import warnings

from pydantic import Field

from .base import Classifier, Learner, Samples
from .network import Network, Scaling


class LogisticRegression(Learner):
    kind: str = "logistic"
    inverse_penalty: float = Field(default=1, gt=0)
    epochs: int = Field(default=50, ge=1)

    def _fit(self, samples: Samples, threads: int) -> Classifier:
        from sklearn import exceptions, linear_model

        scaling = Scaling.of(samples.features)
        regression = linear_model.LogisticRegression(
            C=self.inverse_penalty, l1_ratio=1, solver="saga", max_iter=self.epochs, random_state=0
        )
        # `epochs` is a budget, so reaching it is no fault.
        with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
            regression.fit(scaling(samples.features), samples.classes, samples.weights)
        return Network.of(scaling, [regression.coef_.T], [regression.intercept_])

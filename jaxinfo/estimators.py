"""scikit-learn classifiers, for pipelines and grid searches. They need the ``sklearn`` extra.

A whole-number `sample_weight` means frequencies: a weight of 2 is the same as a repeated row.
"""

from typing import Any, Self

import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe
from scipy import linalg
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxinfo.data.frames import Frame, as_pandas
from jaxinfo.errors import DataError, EstimationError, warn
from jaxinfo.models.logit.fits import fit_logit
from jaxinfo.models.relr.fits import fit_relr

__all__ = ["MaxEntClassifier", "RELRClassifier"]

_OUTCOME, _WEIGHT = "_outcome", "_weight"


class _Classifier(ClassifierMixin, BaseEstimator):
    """Labels and weights as scikit-learn passes them. `result_` is jaxinfo's own fit."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to inputs and labels."""
        table, y = self._table(X, reset=True), column_or_1d(y, warn=True)
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        weights = np.ones(len(y))
        if sample_weight is not None:
            weights = column_or_1d(sample_weight, dtype=float)
        check_consistent_length(table, y, weights)
        if not weights.any():
            raise DataError("Every sample weight is zero.")
        counted = weights != 0
        self.classes_, codes = np.unique(y[counted], return_inverse=True)
        if len(self.classes_) < 2:
            raise DataError("The outcome has only one class.")
        table = table[counted].assign(**{_OUTCOME: codes, _WEIGHT: weights[counted]})
        self.result_ = self._fit(
            table, {"weights" if (weights % 1).any() else "frequencies": _WEIGHT}
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows by `classes_`."""
        check_is_fitted(self)
        return self.result_.predict(self._table(X, reset=False))[
            range(len(self.classes_))
        ].to_numpy(copy=True)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        finite = "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True
        values = validate_data(self, X, reset=reset, dtype=float, ensure_all_finite=finite)
        return pd.DataFrame(values).add_prefix("x")

    def _fit(self, table: pd.DataFrame, weighting: dict[str, Any]) -> Any:
        raise NotImplementedError


class MaxEntClassifier(_Classifier):
    """The maximum-entropy logit, with no penalty.

    A column that the others imply is left out. If the classes are separated there is no finite
    fit, so one case of each class is spread over the rows, with a warning, and `smoothed_` is set.
    """

    def _fit(self, table: pd.DataFrame, weighting: dict[str, Any]) -> Any:
        weights, inputs = table[_WEIGHT], table.drop(columns=[_OUTCOME, _WEIGHT])
        formula = f"{_OUTCOME} ~ {' + '.join(['1', *_independent(inputs, weights.to_numpy())])}"
        self.smoothed_ = False
        try:
            return fit_logit(formula, table, **weighting)
        except EstimationError as error:
            message = f"The labels were smoothed, for want of a finite fit. {error}"
            warn(message, ConvergenceWarning)
        self.smoothed_ = True
        spread = [
            table.assign(**{_OUTCOME: code, _WEIGHT: weights / weights.sum()})
            for code in range(len(self.classes_))
        ]
        return fit_logit(formula, pd.concat([table, *spread]), weights=_WEIGHT)


def _independent(inputs: pd.DataFrame, weights: np.ndarray) -> list[str]:
    varying = inputs.loc[:, inputs.max() > inputs.min()]
    centred = (varying - np.average(varying, axis=0, weights=weights)).to_numpy()
    centred = centred * np.sqrt(np.abs(weights))[:, None]
    triangle, order = linalg.qr(
        centred / np.linalg.norm(centred, axis=0) * np.linspace(1.001, 1, centred.shape[1]),
        mode="r",
        pivoting=True,
    )
    return varying.columns[np.sort(order[: np.sum(np.abs(np.diag(triangle)) > 1e-5)])].to_list()


class RELRClassifier(_Classifier):
    """Reduced Error Logistic Regression. A frame may hold text, categories and gaps.

    The arguments are those of `fit_relr`. With `ordered`, classes are in their sorted order.
    """

    def __init__(
        self,
        degree: int = 4,
        interactions: bool = True,
        selection: str | None = "averaged",
        max_features: int | None = None,
        balance: bool = False,
        ordered: bool = False,
    ) -> None:
        self.degree = degree
        self.interactions = interactions
        self.selection = selection
        self.max_features = max_features
        self.balance = balance
        self.ordered = ordered

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.classifier_tags.multi_class = True, bool(self.ordered)
        return tags

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if is_into_dataframe(X):
            table = X if isinstance(X, pd.DataFrame) else as_pandas(Frame(X))
            validate_data(self, table, reset=reset, skip_check_array=True)
        else:
            table = super()._table(X, reset=reset)
        names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(table.shape[1])])
        return table.set_axis(names, axis=1)

    def _fit(self, table: pd.DataFrame, weighting: dict[str, Any]) -> Any:
        if len(self.classes_) > 2 and not self.ordered:
            raise DataError(
                "Only binary classification is supported. Set ordered=True if the classes are "
                "in order, or else use MaxEntClassifier or fit_logit."
            )
        return fit_relr(table, outcome=_OUTCOME, **self.get_params(), **weighting)

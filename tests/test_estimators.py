import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxinfo as ji

VOTERS = ji.datasets.anes96()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ji.estimators.__all__)
def test_scikit_learns_checks_pass(name):
    found = check_estimator(getattr(ji.estimators, name)(), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in found if r["status"] == "failed"] == []


def test_the_maximum_entropy_classifier_is_the_unpenalised_logit():
    x, y = VOTERS[["selfLR", "age"]], VOTERS["PID"]
    expected = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10).fit(x, y)
    found = ji.estimators.MaxEntClassifier().fit(x, y)
    np.testing.assert_allclose(found.predict_proba(x), expected.predict_proba(x), atol=1e-7)
    assert not found.smoothed_


def test_relr_works_in_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), ji.estimators.RELRClassifier(selection=None))
    grid = {"relrclassifier__degree": [1], "relrclassifier__interactions": [False]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(VOTERS[["selfLR", "PID"]], VOTERS["vote"])
    assert search.best_score_ > 0.88

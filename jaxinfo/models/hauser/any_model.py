"""Hauser's test of predictions that come from anywhere."""

from typing import Any

from jaxinfo.backend.precision import in_float64
from jaxinfo.backend.threads import one_blas_thread
from jaxinfo.data.predictions import read_log_probabilities, read_outcomes
from jaxinfo.errors import require_count
from jaxinfo.models.hauser.nulls import make_null
from jaxinfo.models.hauser.results import Finding, InformationTest
from jaxinfo.models.hauser.scoring import IMPROPER_NULL, Scored


@in_float64
def information_test(
    probabilities: Any,
    choices: Any,
    *,
    null: Any = "choice_sets",
    available: Any = None,
    weights: Any = None,
    frequencies: Any = None,
    panel: Any = None,
    hold_out: bool = False,
    degrees_of_freedom: int | None = None,
) -> InformationTest:
    """Test any model's predictions for usefulness, accuracy and significance (Hauser 1978).

    The predictions are tested as given. For a fit from `fit_logit`, its own `information_test`
    also allows for the error of its coefficients.

    Args:
        probabilities: cases × alternatives, as an array or a frame.
        choices: column labels for a frame; 0-based positions for an array.
        null: ``"choice_sets"``, ``"equal"``, ``"shares"``, ``"constants"``, or probabilities.
        available: cases × alternatives of 0/1. Zeros in the predictions do not mark choice sets.
        weights, frequencies, panel: one value per case, with the meanings of `fit_logit`.
        hold_out: the model never saw these choices. Significance then has a p-value.
        degrees_of_freedom: for a maximum-likelihood fit to these same cases that has the null
            as a special case, how many more parameters it has. Significance is then χ².

    >>> predictions = [[0.8, 0.2], [0.3, 0.7], [0.6, 0.4]]
    >>> round(information_test(predictions, [0, 1, 0]).usefulness, 4)
    0.4755
    """
    sampling = {"weights": weights, "frequencies": frequencies, "panel": panel}
    with one_blas_thread():
        outcomes = read_outcomes(probabilities, choices, available, **sampling)
        log_p = read_log_probabilities(probabilities, outcomes, "predictions")
        scored = Scored(log_p, make_null(null, outcomes), outcomes)
        return scored.conclude(*_findings(scored, hold_out, degrees_of_freedom))


def _findings(
    scored: Scored, hold_out: bool, degrees_of_freedom: int | None
) -> tuple[Finding, Finding]:
    accuracy = scored.accuracy_as_given()
    if abs(accuracy.statistic) < 1e-6 and len(scored.log_p) > 10 and not hold_out:
        accuracy = Finding.none(
            "I equals EI exactly, as it must for a logit on its own estimation data. "
            "Test the model on hold-out data."
        )
    if hold_out:
        return accuracy, scored.hold_out_significance()
    if degrees_of_freedom is None:
        return accuracy, Finding.none(
            "It depends on how the model was fitted. Pass hold_out=True if it never saw these "
            "choices, or degrees_of_freedom for a maximum-likelihood fit to them."
        )
    if not scored.null.proper:
        return accuracy, IMPROPER_NULL
    if not scored.outcomes.sampling.simple:
        return accuracy, Finding.none(
            "With weights or a panel, 2nI is not χ². Test on hold-out data."
        )
    return accuracy, scored.likelihood_ratio(
        require_count(degrees_of_freedom, "degrees_of_freedom")
    )

"""The result of Hauser's information test, and its report in plain words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from jaxinfo.report.tables import Report, Summarised

_LEVEL = 0.05


class Finding(NamedTuple):
    """One test's statistic and p-value, with how it was made or why it does not apply."""

    statistic: float
    p_value: float
    note: str
    degrees_of_freedom: float = math.nan
    expected: float = 0.0

    @classmethod
    def none(cls, reason: str) -> Finding:
        """A test that does not apply."""
        return cls(math.nan, math.nan, reason)


@dataclass(frozen=True, repr=False)
class InformationTest(Summarised):
    """Usefulness, accuracy and significance (Hauser 1978). Information is in nats per case.

    A figure that does not apply is NaN, and `notes` says why.

    Attributes:
        null: what the predictions were measured against.
        information: I, the mean log of the chosen alternative's probability over the null's.
        expected_information: EI, what I should be if the predictions are right.
        uncertainty: H, what the null leaves to explain.
        usefulness, expected_usefulness: U² = I/H, and EU² = EI/H.
        accuracy: z for I − EI. It is negative for an overconfident model.
        expected_accuracy: the z of a true model, from which the p-value is measured. It is
            below zero for a fit on hold-out data, since any estimate is a little overfitted.
        significance: 2nI. Its p-value is from χ² only where that is valid.
        explainable_usefulness: V² = I/G for repeated choices, where G is the information in
            each person's own frequencies.
        first_preference_recovery: the share of cases that chose the likeliest alternative.
        chance_recovery, market_share_recovery: that share for guesses that are uniform over
            the available alternatives, or follow the observed shares.
        share_error: root mean square relative error of the predicted shares, in percent.
        notes: by "accuracy", "significance" and "explainable_usefulness".
    """

    null: str
    cases: int
    information: float
    expected_information: float
    uncertainty: float
    usefulness: float
    expected_usefulness: float
    accuracy: float
    expected_accuracy: float
    accuracy_p_value: float
    significance: float
    significance_p_value: float
    degrees_of_freedom: float
    explainable_usefulness: float
    first_preference_recovery: float
    chance_recovery: float
    market_share_recovery: float
    share_error: float
    notes: Mapping[str, str]

    @property
    def verdicts(self) -> dict[str, str]:
        """One line for each of the three tests, at the 5% level."""
        return {
            "Usefulness": self._usefulness_verdict(),
            "Accuracy": self._accuracy_verdict(),
            "Significance": self._significance_verdict(),
        }

    def summary(self) -> Report:
        """The three verdicts, then the figures behind them."""
        figures = {
            "Usefulness U²": self.usefulness,
            "Expected usefulness EU²": self.expected_usefulness,
            "Information I (nats per case)": self.information,
            "Uncertainty H (nats per case)": self.uncertainty,
            "Significance 2nI": self.significance,
            "First preferences recovered": (
                f"{self.first_preference_recovery:.1%} (by chance {self.chance_recovery:.1%}, "
                f"by shares {self.market_share_recovery:.1%})"
            ),
            "Error of predicted shares": f"{self.share_error:.1f}%",
        }
        if not math.isnan(self.explainable_usefulness):
            figures["Share of the explainable, V²"] = self.explainable_usefulness
        title = f"Information test of {self.cases:,} cases, against {self.null}"
        return Report(title, *(f"{name}: {line}" for name, line in self.verdicts.items()), figures)

    def _usefulness_verdict(self) -> str:
        if self.usefulness < 0:
            return f"the model predicts worse than the null (U² = {self.usefulness:.3f})."
        return f"the model explains {self.usefulness:.1%} of the uncertainty."

    def _accuracy_verdict(self) -> str:
        if math.isnan(self.accuracy):
            return f"not tested. {self.notes['accuracy']}"
        verdict = "the choices agree with the predicted probabilities"
        if self.accuracy_p_value < _LEVEL:
            side = "over" if self.accuracy < self.expected_accuracy else "under"
            verdict = f"rejected: the model is {side}confident"
        expected = f" against {self.expected_accuracy:.2f} expected" * bool(self.expected_accuracy)
        return f"{verdict} (z = {self.accuracy:.2f}{expected}, p = {self.accuracy_p_value:.2g})."

    def _significance_verdict(self) -> str:
        p_value, note = self.significance_p_value, self.notes["significance"]
        if math.isnan(p_value):
            return f"no p-value. {note}"
        verdict = "beats the null" if p_value < _LEVEL else "is not shown to beat the null"
        if p_value < _LEVEL and self.information < 0:
            verdict = "holds information that the null lacks, but is too miscalibrated to beat it"
        shown = "p < 1e-300" if p_value < 1e-300 else f"p = {p_value:.2g}"
        return f"the model {verdict} ({shown}; {note})."

"""Every default interval and test of a choice model, tried on one data set."""
# Each lambda is called at once, inside the guard that records a refusal.
# ruff: noqa: B023

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

import jaxinfo as ji
from benchmarks.calibration.designs import USELESS, Design, Sample
from benchmarks.calibration.records import REPLICATES, Record, collect, intervals, rejection
from benchmarks.calibration.truths import Population

_OVERCONFIDENCE = 1.5


class Trial:
    """A data set and its fits, which the methods share. Each public method is a group of them."""

    def __init__(self, population: Population, number: int) -> None:
        self.truth, self.design, self.number = population, population.design, number

    def coefficients(self) -> Iterator[Record]:
        """The table, and the Wald and ratio tests."""
        yield from intervals("table()", lambda: self._fit.table(), self.truth.parameters)
        tests = {
            "wald_test, single": lambda terms: self._fit.wald_test(terms[0]),
            "wald_test, joint": lambda terms: self._fit.wald_test(terms),
            "likelihood_ratio_test": lambda terms: self._fit.likelihood_ratio_test(
                self._without(*terms)
            ),
        }
        for measure, terms in [("size", USELESS), ("power", ["quality", *USELESS])]:
            for method, test in tests.items():
                yield rejection(method, "useless", measure, lambda: test(terms).p_value)
            yield rejection("simulated_p_value", "useless", measure, lambda: self._simulated(terms))
        everything = self.truth.parameters
        yield rejection(
            "wald_test, joint", "all", "size", lambda: self._fit.wald_test(everything).p_value
        )

    def bootstrap(self) -> Iterator[Record]:
        """The fit's own bootstrap."""
        table = cache(lambda: self._bootstrap.intervals())
        yield from intervals("bootstrap: coefficients", table, self.truth.parameters)
        indices = dict.fromkeys(["information_index", "usefulness"], self.truth.index)
        yield from intervals("bootstrap: I*, U²", table, indices)

    def decomposition(self) -> Iterator[Record]:
        """The values of terms and of components."""
        if not self.design.is_logit:
            return
        groups, (values, shares) = self.truth.groups, self.truth.components
        yield from intervals(
            "bootstrap_importance",
            lambda: self._fit.bootstrap_importance(order=groups, **self._resampling).intervals(),
            self.truth.importance,
            bounded=True,
        )
        table = cache(lambda: self._fit.bootstrap_components(**self._resampling).intervals())
        yield from intervals("components: values", table, values, bounded=True)
        yield from intervals("components: shares", table, shares, bounded=True)

    def comparisons(self) -> Iterator[Record]:
        """The whole model against one without quality, refitted and as given."""
        (rival, usefulness), index = self.truth.rival, self.truth.index
        truths = {"whole": index, "whole - rival": index - usefulness}

        def refitted() -> pd.DataFrame:
            fits = {"rival": self._without("quality", *USELESS), "whole": self._fit}
            return ji.compare_models(fits, **self._resampling).intervals()

        def given() -> pd.DataFrame:
            models = {"rival": rival, "whole": self.truth.coefficients}
            tables = {k: self.truth.predictions(self._sample.cases, v) for k, v in models.items()}
            options = _as_arrays(self._sample) | self._resampling
            return ji.compare_models(tables, **options).intervals()

        if self.design.is_logit:
            yield from intervals("compare_models: in sample", refitted, truths)
        yield from intervals("compare_models: held out", given, truths)

    def policy(self) -> Iterator[Record]:
        """The policy tools, by the delta method."""
        for tool, table in self._tools.items():
            yield from intervals(f"delta: {tool}", table, self.truth.policy[tool])

    def resampled_policy(self) -> Iterator[Record]:
        """The policy tools, from the bootstrap."""
        for tool, table in self._tools.items():
            yield from intervals(
                f"bootstrap: {tool}",
                lambda: table(bootstrap=self._bootstrap),
                self.truth.policy[tool],
            )

    def outside_information(self) -> Iterator[Record]:
        """An update of a fit to another sample, which should change nothing, and a true moment."""
        if not self.design.is_logit:
            return
        design, truths = self.design, self.truth.parameters
        updated = cache(lambda: design.fit(self._other_sample, ["cost"], prior=self._fit))
        unchanged = {name: 0 for name in truths if name not in design.terms[1:]}
        external = cache(lambda: design.fit(self._sample, moments=self.truth.moment))
        for name, fit, wanted in [("prior fit", updated, unchanged), ("moments", external, truths)]:
            yield from intervals(f"{name}: table()", lambda: fit().table(), wanted)
            yield from intervals(
                f"{name}: bootstrap",
                lambda: fit().bootstrap(**self._resampling).intervals(),
                wanted,
            )

    def accuracy(self) -> Iterator[Record]:
        """Tests that the model is true: Hauser's, and that of IIA."""
        design, cases, truth = self.design, self._sample.cases, self.truth.coefficients
        if design.misspecified:
            yield rejection("iia_test", "drop 0", "power", lambda: self._fit.iia_test(0).p_value)
            return
        if design.alternatives > 2 and design.is_logit:
            yield rejection("iia_test", "drop 0", "size", lambda: self._fit.iia_test(0).p_value)
        # With its constants free, a logit has I = EI on its own data against every named null.
        constants = truth.drop(design.terms).to_dict()
        pinned = cache(lambda: design.fit(self._sample, fixed=constants))
        tests: dict[str, Callable[..., ji.InformationTest]] = {
            "in sample": lambda **null: pinned().information_test(**null),
            "held out": lambda **null: self._fit.information_test(self._other_sample.table, **null),
            "as given": partial(self._as_given, cases.probabilities, self._sample),
        }
        for null in self._nulls:
            for setting, test in tests.items():
                if constants or (setting, null) != ("in sample", "choice_sets"):
                    yield rejection(
                        f"accuracy: {setting}",
                        null,
                        "size",
                        lambda: test(null=null).accuracy_p_value,
                    )
        sharp = self.truth.predictions(cases, _OVERCONFIDENCE * truth)
        yield rejection(
            "accuracy: as given",
            "overconfident",
            "power",
            lambda: self._as_given(sharp, self._sample).accuracy_p_value,
        )

    def significance(self) -> Iterator[Record]:
        """Hauser's test of no information, where each null is true. Half the data sets try each."""
        if not self.design.is_logit:
            return
        keep_constants = bool(self.number % 2 and self.design.constants)
        null = "constants" if keep_constants else "choice_sets"
        design = self.design.without_information(keep_constants)
        training, held_out = (design.draw(self._generator(stream)) for stream in (2, 3))
        fit = cache(lambda: design.fit(training))
        given = self.truth.predictions(held_out.cases, self.truth.coefficients)
        tests: dict[str, Callable[[], ji.InformationTest]] = {
            "in sample": lambda: fit().information_test(null=null),
            "held out": lambda: fit().information_test(held_out.table, null),
            "as given": lambda: self._as_given(given, held_out, null=null),
        }
        for setting, test in tests.items():
            yield rejection(
                f"significance: {setting}", null, "size", lambda: test().significance_p_value
            )
        for setting, data in [("in sample", None), ("held out", self._other_sample.table)]:
            yield rejection(
                f"significance: {setting}",
                "informative",
                "power",
                lambda: self._fit.information_test(data, null).significance_p_value,
            )

    @property
    def _nulls(self) -> list[str]:
        """The other two are the same as these while every alternative is available."""
        return ["choice_sets", "shares", *(["equal", "constants"] * (self.design.offered < 1))]

    def _generator(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([*self.design.name.encode(), self.number, stream])

    @cached_property
    def _sample(self) -> Sample:
        return self.design.draw(self._generator(0))

    @cached_property
    def _other_sample(self) -> Sample:
        return self.design.draw(self._generator(1))

    @cached_property
    def _fit(self) -> ji.LogitFit:
        return self.design.fit(self._sample)

    @cached_property
    def _without(self) -> Callable[..., ji.LogitFit]:
        terms = self.design.terms
        return cache(
            lambda *dropped: self.design.fit(self._sample, [t for t in terms if t not in dropped])
        )

    @property
    def _resampling(self) -> dict[str, Any]:
        scheme = self.design.scheme(self._sample)
        return {"replicates": REPLICATES, "seed": self.number, "scheme": scheme}

    @cached_property
    def _bootstrap(self) -> ji.Bootstrap:
        return self._fit.bootstrap(**self._resampling)

    @cached_property
    def _tools(self) -> dict[str, Callable[..., pd.DataFrame]]:
        table = self._sample.table
        dearer = table.assign(cost=table["cost"] + (table["alternative"] == 1))
        return {
            "elasticities": lambda **how: self._fit.elasticities("cost", **how),
            "marginal effects": lambda **how: self._fit.marginal_effects("quality", **how),
            "shares": lambda **how: self._fit.shares(dearer, **how),
            "willingness to pay": lambda **how: self._fit.willingness_to_pay(
                "cost", "quality", **how
            ),
            "surplus": lambda **how: self._fit.consumer_surplus(dearer, cost="cost", **how),
        }

    def _simulated(self, terms: list[str]) -> float:
        return self._fit.simulated_p_value(319, null=self._without(*terms), seed=self.number)

    @staticmethod
    def _as_given(probabilities: np.ndarray, sample: Sample, **null: str) -> ji.InformationTest:
        return ji.information_test(probabilities, hold_out=True, **_as_arrays(sample), **null)


def _as_arrays(sample: Sample) -> dict[str, np.ndarray]:
    return {"choices": sample.chosen, "available": sample.cases.available} | sample.sampling


GROUPS: dict[str, Callable[[Trial], Iterator[Record]]] = {
    name: group for name, group in vars(Trial).items() if not name.startswith("_")
}
_SLOW = {"decomposition", "resampled_policy", "outside_information", "comparisons"}


def simulate(design: Design, numbers: range, groups: Iterable[str]) -> pd.DataFrame:
    """The records of some of the `GROUPS` on these data sets; of the slowest, on every fourth."""
    population = Population(design)

    def records(number: int) -> Iterator[Record]:
        trial = Trial(population, number)
        for name in groups:
            if name not in _SLOW or number % 4 == 0:
                yield from GROUPS[name](trial)

    return collect(design.name, numbers, records)

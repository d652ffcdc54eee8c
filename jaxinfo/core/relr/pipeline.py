"""RELR from inputs to a selected model, as functions of the case weights.

A replicate is the same two calls with other weights, so it redoes every step that sees y.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxinfo.backend.compiling import compiled
from jaxinfo.core.relr.features import Inputs, Scaling, Screened, expand, fit_scaling, screen
from jaxinfo.core.relr.likelihood import (
    RelrParameters,
    RelrProblem,
    centred_ranks,
    class_log_probabilities,
    class_totals,
    cumulative_logits,
    error_log_likelihood,
    make_relr_problem,
    observation_log_likelihood,
    relr_coefficients,
)
from jaxinfo.core.relr.solver import first_guess, sample_basis, solve_nearby, solve_relr
from jaxinfo.core.relr.units import Dependence, Units, measure_dependence
from jaxinfo.measures.shannon import entropy

SELECTIONS = ("averaged", "explicit", "implicit")
# The share of the features that each step of a path keeps.
_KEPT = {"averaged": 0.75, "explicit": 0.9, "implicit": 0.9}
_PATH_TOLERANCE = 1e-2
# With more than a few dozen cases, Rice's errors hold correlated features too close to their t.
_CASES_PER_LOOSENESS, _MOST_LOOSENESS = 50, 8


class Recipe(NamedTuple):
    """The settings that fix what is compiled.

    Attributes:
        levels: of each ordinal input.
        most: the features of each parity that screening keeps; None if the inputs themselves
            are the features.
    """

    classes: int
    levels: tuple[int, ...]
    degree: int
    pairs: bool
    most: int | None
    selection: str | None
    balance: bool


class Cases(NamedTuple):
    """Padded training data. `units` is None for independent cases of equal weight."""

    inputs: Inputs
    outcomes: Any
    offsets: Any
    units: Units | None = None


class Step(NamedTuple):
    """One fit along a path of selection. Coefficients are of the standardised features."""

    active: Any
    coefficients: Any
    parameters: RelrParameters
    observation_log_likelihood: Any
    error_log_likelihood: Any
    stabilised: Any
    status: Any


class Model(NamedTuple):
    """A fit of M features.

    Attributes:
        effects: the reciprocals of the expected errors, before any selection.
        thresholds: for the population's shares, even if training was balanced.
        path: its first `steps` rows are used, and row `best` is the one selected.
        indices: Soofi's I* and Hauser's U² on these cases, against equal chances.
    """

    coefficients: Any
    thresholds: Any
    centres: Any
    inverse_scales: Any
    t: Any
    effects: Any
    observation_log_likelihood: Any
    path: Step
    steps: Any
    best: Any
    indices: Any
    status: Any


def _training_weights(cases: Cases, weights: Array, recipe: Recipe) -> Array:
    if not recipe.balance:
        return weights
    totals = class_totals(cases.outcomes, weights, recipe.classes)
    return weights * (totals.mean() / jnp.where(totals > 0, totals, 1))[cases.outcomes]


def _dependence(cases: Cases, weights: Array, classes: int) -> Dependence | None:
    if cases.units is None:
        return None
    y = centred_ranks(cases.outcomes, weights, classes)[1]
    return measure_dependence(cases.units, weights, y)


@compiled(static=["recipe"])
def screen_features(cases: Cases, weights: Array, recipe: Recipe) -> tuple[Scaling, Screened]:
    """Standardise the inputs, and choose the features to fit."""
    assert recipe.most is not None
    dependence = _dependence(cases, weights, recipe.classes)
    weights = _training_weights(cases, weights, recipe)
    scaling = fit_scaling(cases.inputs, weights, recipe.levels)
    y = centred_ranks(cases.outcomes, weights, recipe.classes)[1]
    options: Any = {"degree": recipe.degree, "pairs": recipe.pairs, "most": recipe.most}
    strict = recipe.selection is not None
    inputs = scaling.apply(cases.inputs)
    return scaling, screen(inputs, y, weights, dependence, **options, strict=strict)


def _features(inputs: Inputs, chosen: tuple[Scaling, Screened] | None) -> tuple[Any, Any, Any]:
    if chosen is None:
        return inputs.values, inputs.observed, None
    return expand(chosen[0].apply(inputs), chosen[1].ids)


def _problem(
    cases: Cases, weights: Array, chosen: tuple[Scaling, Screened] | None, recipe: Recipe
) -> tuple[RelrProblem, Array]:
    """The problem, and the weights of its OLL, whose total is the number of independent units."""
    values, observed, even = _features(cases.inputs, chosen)
    training = _training_weights(cases, weights, recipe)
    known: Any = {"even": even, "observed": observed, "offsets": cases.offsets}
    if (dependence := _dependence(cases, weights, recipe.classes)) is not None:
        correlations = dependence.correlations(values, observed)
        known["design_effects"] = dependence.design_effects(correlations)
    problem = make_relr_problem(values, cases.outcomes, training, **known, classes=recipe.classes)
    if dependence is None:
        return problem, training
    # Rao and Scott's first-order correction: one likelihood, over the mean design effect.
    typical = jnp.sum(correlations, where=problem.active) / jnp.maximum(problem.active.sum(), 1)
    return problem, training / dependence.design_effects(typical)


@compiled(static=["recipe", "dense"])
def fit_features(
    cases: Cases,
    weights: Array,
    chosen: tuple[Scaling, Screened] | None,
    recipe: Recipe,
    dense: bool,
    nearby: tuple[RelrParameters, Array] | None = None,
) -> Model:
    """Fit the screened features, and select among them.

    Args:
        nearby: for replicates with no selection, the result of `neighbourhood`.
    """
    problem, training = _problem(cases, weights, chosen, recipe)
    classes = recipe.classes
    if recipe.selection == "averaged":
        looseness = jnp.clip(training.sum() / _CASES_PER_LOOSENESS, 1, _MOST_LOOSENESS)
        problem = problem._replace(looseness=looseness)
    path, steps = _walk(problem, training, recipe, dense, nearby)
    used = jnp.arange(len(path.status)) < steps
    score = path.observation_log_likelihood
    score += 0 if recipe.selection == "implicit" else path.error_log_likelihood
    best = jnp.argmax(jnp.where(used, score, -jnp.inf))
    coefficients, thresholds = path.coefficients[best], path.parameters.thresholds[best]
    if recipe.selection == "averaged":
        assert chosen is not None
        larger = (jnp.arange(len(used)) <= best) / (best + 1)
        coefficients = larger @ path.coefficients * chosen[1].reliabilities
    logits = problem.scores(coefficients) + cases.offsets
    if recipe.selection == "averaged":
        thresholds = _thresholds_for(logits, cases, training, classes)
    likelihood = observation_log_likelihood(thresholds, logits, cases.outcomes, training)
    if recipe.balance and classes == 2:
        thresholds += cumulative_logits(cases.outcomes, weights, classes)
    elif recipe.balance:
        # No shift is exact for ordered classes.
        thresholds = _thresholds_for(logits, cases, weights, classes)
    left = entropy(jnp.exp(class_log_probabilities(thresholds, logits))) @ weights
    loss = -observation_log_likelihood(thresholds, logits, cases.outcomes, weights)
    indices = 1 - jnp.stack([left, loss]) / (weights.sum() * jnp.log(classes))
    standard = (problem.centres, problem.inverse_scales, problem.t, problem.effects)
    status = jnp.max(path.status, where=used, initial=0)
    return Model(
        coefficients, thresholds, *standard, likelihood, path, steps, best, indices, status
    )


@compiled(static=["recipe"])
def neighbourhood(
    cases: Cases, weights: Array, at: RelrParameters, recipe: Recipe
) -> tuple[RelrParameters, Array]:
    """Where replicates start, and the sample's whitening, when the inputs are the features."""
    problem, training = _problem(cases, weights, None, recipe)
    return at, sample_basis(problem, training, at, recipe.classes)


def _thresholds_for(logits: Array, cases: Cases, weights: Array, classes: int) -> Array:
    nothing = jnp.zeros((len(logits), 0), logits.dtype)
    problem = make_relr_problem(nothing, cases.outcomes, offsets=logits, classes=classes)
    return solve_relr(problem, weights, classes=classes, dense=True).parameters.thresholds


def _walk(
    problem: RelrProblem,
    weights: Array,
    recipe: Recipe,
    dense: bool,
    nearby: tuple[RelrParameters, Array] | None,
) -> tuple[Step, Array]:
    """Fit ever fewer features, down to one."""
    selection = recipe.selection
    tolerance = _PATH_TOLERANCE if selection == "averaged" else 0.0

    @jax.jit  # traced once, for its shapes and for the loop
    def fit(active: Array, start: RelrParameters | None) -> tuple[Step, Array]:
        smaller = problem._replace(active=active)
        options: Any = {"classes": recipe.classes, "dense": dense, "tolerance": tolerance}
        if nearby is None:
            found = solve_relr(
                smaller, weights, start=start, stabilise=selection == "averaged", **options
            )
        else:
            found = solve_nearby(smaller, weights, *nearby, recipe.classes)
        thresholds, _, errors = found.parameters
        coefficients = relr_coefficients(found.parameters, smaller)
        logits = problem.scores(coefficients) + problem.offsets
        parts = (
            observation_log_likelihood(thresholds, logits, problem.outcomes, weights),
            error_log_likelihood(errors, active),
        )
        step = Step(active, coefficients, found.parameters, *parts, found.stabilised, found.status)
        wald = found.wald / problem.design_effects
        return step, jnp.abs(problem.t) if selection == "implicit" else wald

    if selection is None:
        return jax.tree.map(lambda a: a[None], fit(problem.active, None)[0]), jnp.int32(1)

    def advance(carry: tuple[Step, Array, Array, Any]) -> tuple[Step, Array, Array, Any]:
        path, steps, active, start = carry
        step, merits = fit(active, start)
        order = jnp.argsort(jnp.where(active, -merits.astype(jnp.float32), jnp.inf))
        kept = jnp.argsort(order) < jnp.floor(active.sum() * _KEPT[selection])
        path = jax.tree.map(lambda rows, row: rows.at[steps].set(row), path, step)
        # A fit near separation is a bad start, unless the prior has kept it moderate.
        return path, steps + 1, kept, step.parameters if selection == "averaged" else start

    length, size = 1, len(problem.t)
    while size := int(size * _KEPT[selection]):
        length += 1
    start = first_guess(problem, weights, recipe.classes)
    like = jax.eval_shape(fit, problem.active, start)[0]
    blank = jax.tree.map(lambda a: jnp.zeros((length, *a.shape), a.dtype), like)
    return jax.lax.while_loop(
        lambda carry: carry[2].any() | (carry[1] == 0),
        advance,
        (blank, jnp.int32(0), problem.active, start),
    )[:2]

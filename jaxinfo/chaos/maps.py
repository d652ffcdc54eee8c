"""Three classic maps."""

from typing import Any

import jax.numpy as jnp


def logistic(x: Any, rate: Any = 4.0) -> Any:
    """rate · x (1 − x). At a rate of 4 its Lyapunov exponent is log 2."""
    return rate * x * (1 - x)


def tent(x: Any, slope: Any = 2.0) -> Any:
    """slope · min(x, 1 − x). Its Lyapunov exponent is log slope."""
    return slope * jnp.where(x < 0.5, x, 1 - x)


def henon(state: Any, a: Any = 1.4, b: Any = 0.3) -> Any:
    """(x, y) goes to (1 − a x² + y, b x). Its two exponents sum to log |b|."""
    x, y = state[..., 0], state[..., 1]
    return jnp.stack([1 - a * x**2 + y, b * x], axis=-1)

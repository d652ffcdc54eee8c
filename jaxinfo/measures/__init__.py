"""Information measures as pure functions, in nats unless `base` is given.

They batch over leading axes, and work under `jit`, `vmap` and `grad`. Concrete float64 input is
computed in float64, and is checked; traced input follows the caller.
"""

from jaxinfo.measures.capacity import Capacity, channel_capacity
from jaxinfo.measures.continuous import (
    differential_divergence,
    differential_entropy,
    fisher_information,
)
from jaxinfo.measures.families import Beta, Exponential, Gamma, MultivariateNormal, Normal, Pareto
from jaxinfo.measures.kullback import (
    information_loss,
    jeffreys_divergence,
    kl_divergence,
    weight_of_evidence,
)
from jaxinfo.measures.labels import label_entropy, label_mutual_information
from jaxinfo.measures.lindley import (
    SimulatedInformation,
    expected_binomial_information,
    expected_information,
    linear_model_information,
    observed_binomial_information,
    observed_information,
    simulated_information,
)
from jaxinfo.measures.shannon import (
    conditional_entropy,
    conditional_mutual_information,
    cross_entropy,
    entropy,
    entropy_difference,
    joint_entropy,
    mutual_information,
)
from jaxinfo.measures.spacings import VasicekTest, vasicek_entropy, vasicek_test

__all__ = [
    "Beta",
    "Capacity",
    "Exponential",
    "Gamma",
    "MultivariateNormal",
    "Normal",
    "Pareto",
    "SimulatedInformation",
    "VasicekTest",
    "channel_capacity",
    "conditional_entropy",
    "conditional_mutual_information",
    "cross_entropy",
    "differential_divergence",
    "differential_entropy",
    "entropy",
    "entropy_difference",
    "expected_binomial_information",
    "expected_information",
    "fisher_information",
    "information_loss",
    "jeffreys_divergence",
    "joint_entropy",
    "kl_divergence",
    "label_entropy",
    "label_mutual_information",
    "linear_model_information",
    "mutual_information",
    "observed_binomial_information",
    "observed_information",
    "simulated_information",
    "vasicek_entropy",
    "vasicek_test",
    "weight_of_evidence",
]

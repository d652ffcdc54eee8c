"""Information measures as pure functions, in nats. They batch over leading axes."""

from jaxinfo.measures.shannon import cross_entropy, entropy, kl_divergence

__all__ = ["cross_entropy", "entropy", "kl_divergence"]

"""How the package drives JAX: compilation, precision and threads. It knows no model."""

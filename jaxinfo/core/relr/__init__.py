"""Reduced Error Logistic Regression, reconstructed from Rice (2013, chapter 2)."""

"""Reduced Error Logistic Regression on a raw frame."""

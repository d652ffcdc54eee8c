"""Errors, tests and intervals for a fitted model."""

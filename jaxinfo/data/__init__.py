"""Frames and formulas to checked arrays."""

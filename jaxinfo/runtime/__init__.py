"""Runs the core functions at scale: padding, memory, resampling, chunks and progress."""

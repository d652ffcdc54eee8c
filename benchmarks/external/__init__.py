"""Peers that need another Python, or R. Each is a script here, run in its own environment.

A script gets a folder and the shape of x as its arguments, and reads the folder's float64 files
once. Then each line of its input, "method tolerance threads", asks for one run. It answers with
a line: "reply", the run's seconds, its peak memory, its BLAS kernel, and the coefficients.
"""

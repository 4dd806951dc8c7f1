"""Geometric morphometrics of a group: alignment, PCA, regression and permutation tests."""

"""Anthropometry of one face: landmarks, measurements, symmetry and z-scores."""

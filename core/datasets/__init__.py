"""Datasets of registered shapes on disk, split by subject."""

"""The version of registration's results, which stored and cached shapes record."""

REGISTRATION_VERSION = 3
"""Increment this when the results or the population change, so that scans are registered again."""

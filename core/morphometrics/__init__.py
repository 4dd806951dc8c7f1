"""Anthropometry, surface differences and group statistics."""

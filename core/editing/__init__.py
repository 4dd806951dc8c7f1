"""Mesh editing, measurement, undo history and project files."""

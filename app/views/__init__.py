"""Widgets that draw arrays."""

"""The Present workspace."""

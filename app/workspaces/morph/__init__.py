"""The Morph workspace."""

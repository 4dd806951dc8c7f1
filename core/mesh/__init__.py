"""The Mesh value and geometry on arrays."""

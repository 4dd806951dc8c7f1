"""The template mesh, its UV layout and position maps, landmarks and identity descriptors."""

"""The keys of each stored format, one module per format. A released key never changes."""

"""The front ends: command line and window."""

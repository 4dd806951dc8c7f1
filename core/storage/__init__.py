"""Atomic writes, records of output files, and format versions."""

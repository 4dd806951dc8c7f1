"""Signed differences between two scans, their regions, profiles and series of visits."""

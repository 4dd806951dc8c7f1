"""The synthetic population and the scan simulator."""

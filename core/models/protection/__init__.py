"""Fit the linear path to scanned subjects such that no stored tensor reveals one of them."""

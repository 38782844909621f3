"""Simulated data with a known truth, which each experiment runs on when it is given no data."""

"""Applying the model of a finished run to new data."""

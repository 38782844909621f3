"""Texture measurements: a batch in, numbers out."""

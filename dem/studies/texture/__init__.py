"""Texture clustering (Acuña et al. 2022): do the variants differ, in which textures, and how fractal are those?"""

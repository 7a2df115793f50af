"""Grids, windows and orientations of a stack."""

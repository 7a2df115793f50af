"""Volumes, indices and overlap."""

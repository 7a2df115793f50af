"""Segmenting and measuring long-axis cines."""

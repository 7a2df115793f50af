"""Scans whose answer is known: phantoms, cut stacks and damage."""

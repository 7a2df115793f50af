"""Judging a scan and its segmentation without labels."""

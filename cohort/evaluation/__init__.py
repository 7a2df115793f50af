"""Scoring the pipeline against labels."""

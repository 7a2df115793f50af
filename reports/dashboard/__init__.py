"""The Jupyter dashboard."""

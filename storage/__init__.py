"""Readers of scans, the Zarr store and the Parquet tables."""

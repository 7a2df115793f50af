"""The output folder: records, Zarr, locks and reviews."""

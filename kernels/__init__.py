"""Arrays in, arrays out. Nothing here knows of paths, Dask or tables."""

"""Running visits on Dask: what is left to do, where, and keeping the results."""

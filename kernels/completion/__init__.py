"""Finding the slices that a stack lacks, and drawing them."""

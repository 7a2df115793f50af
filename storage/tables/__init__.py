"""The Parquet tables, and the registry of their columns."""

"""Ways in which a scan gets spoilt. Each takes a sound scan, and returns its pixels spoilt."""

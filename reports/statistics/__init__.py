"""Reference ranges and agreement."""

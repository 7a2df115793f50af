"""From one scan to its rows."""

"""Finding the heart, its walls and its valve planes in a short-axis cine."""

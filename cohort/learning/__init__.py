"""What `cohort train` does for each model: data in, checkpoints, a weights file out."""

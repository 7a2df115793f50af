"""Finding visits among a user's files, and reading them."""

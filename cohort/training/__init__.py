"""Training the models. No run imports it."""

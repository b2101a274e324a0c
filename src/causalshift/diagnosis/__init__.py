"""New batches, set against the training data."""

"""Which predictors keep their link to y across environments."""

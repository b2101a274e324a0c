"""Held-out-environment folds, and the rule behind every "auto"."""

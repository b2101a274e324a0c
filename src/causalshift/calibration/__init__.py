"""Intervals sized by the errors in held-out environments."""

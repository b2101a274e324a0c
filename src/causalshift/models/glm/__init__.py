"""Generalised linear models with the anchor penalty: one solver for every outcome."""

"""Invariant probabilistic prediction with a linear mean and log scale."""

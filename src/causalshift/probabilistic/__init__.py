"""Predictive distributions, scoring rules, and invariant probabilistic prediction."""

"""Predictive distributions of a number, and their scores."""

"""Checked data sets, and the contracts that models and outcomes meet."""

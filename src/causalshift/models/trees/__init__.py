"""Boosted trees with the anchor penalty. LightGBM grows them, and a `Forest` of plain arrays holds them."""

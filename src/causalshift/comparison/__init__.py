"""The methods, scored side by side on held-out environments."""

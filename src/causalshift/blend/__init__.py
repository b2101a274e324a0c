"""A mix of linear, additive, kernel and tree models, weighted on held-out environments."""

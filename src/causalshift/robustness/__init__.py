"""How a fitted model fares across environments."""

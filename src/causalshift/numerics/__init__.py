"""Linear algebra and small fits that several methods share."""

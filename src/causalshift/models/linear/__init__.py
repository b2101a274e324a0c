"""Linear methods, computed from mergeable moments."""

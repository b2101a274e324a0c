"""Values that are not measurements: missing-value codes, other units, row numbers, subtotals and typing errors."""

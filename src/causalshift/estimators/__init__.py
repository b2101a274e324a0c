"""The estimators that calibrate themselves on held-out environments: the blends, and `Calibrated`."""

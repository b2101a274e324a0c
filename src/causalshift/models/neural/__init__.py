"""Engression, neural IPP and distributional IV: one generator, one training loop. JAX loads at first use."""

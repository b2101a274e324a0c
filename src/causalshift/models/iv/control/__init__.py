"""Control functions: interventional means from a regression on the treatments and their first-stage residuals."""

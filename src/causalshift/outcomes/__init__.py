"""The kinds of response, and the estimator base class for each."""

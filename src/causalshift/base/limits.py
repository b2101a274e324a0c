"""Sizes past which input is refused before it can exhaust memory. docs/limits.md lists them."""

ENVIRONMENTS = 100_000
CATEGORIES = 2_000  # levels of one predictor
CLASSES = 200
COLUMNS = 200_000
SQUARE_SIDE = 10_000  # the smaller of rows and columns: the side of the matrices that get factorised
IPP_COLUMNS = 2_000
NEURAL_COLUMNS = 5_000
NEURAL_RESPONSES = 1_000
DISCRETE_RESPONSES = 100  # of engression
MOMENT_BYTES = 4 * 2**30
MODEL_BYTES = 8 * 2**30

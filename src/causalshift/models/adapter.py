def as_model(a, b):  # type: ignore
    return a

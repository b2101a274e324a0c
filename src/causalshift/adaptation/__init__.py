"""A general model, fitted to one new environment by its unlabelled rows and any labelled ones."""

"""The solvers. Each minimises a `Problem`, and knows nothing of features, files or options."""

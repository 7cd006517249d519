"""Training: read and index the data, choose the weights, and run a solver."""

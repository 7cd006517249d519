"""Training on a Dask cluster. Workers hold the corpus, and the driver runs the usual solver."""

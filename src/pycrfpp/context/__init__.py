"""The macros that read more than one cell: documents, lexicons, clusters and counts of words."""

"""Bytes in and out: column files become tables of cells, and tagged tables become text."""

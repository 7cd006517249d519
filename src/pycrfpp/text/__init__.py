"""Bytes in and out: files become tables of cells, and tagged tables become text.

    files.py --> chunks of text --> layouts/ --> tables --> diagnostics/

`reader.py` joins these steps, as the options in `dialect.py` ask.
"""

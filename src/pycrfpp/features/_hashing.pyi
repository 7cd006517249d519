"""This module has nothing that Python can call."""

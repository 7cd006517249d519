"""Entities in raw text: finding them, their probabilities, and showing them."""

"""Decides each turn's fate. Pure, and the same for every dialect."""

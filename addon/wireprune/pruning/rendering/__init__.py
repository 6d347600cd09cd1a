"""Carries out a plan: the history as its target receives it. Pure, and the same for every dialect."""

"""`wireprune eval`: how a model carries on after a handoff, in each style."""

"""`wireprune eval`: how a model behaves on the first request after a handoff, in each style."""

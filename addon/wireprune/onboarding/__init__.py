"""Setting a fallback up and proving it, for `wireprune init` and `wireprune doctor`."""

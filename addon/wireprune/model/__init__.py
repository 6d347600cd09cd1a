"""The values that the steps pass to each other. No I/O."""

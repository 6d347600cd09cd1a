"""Makes the view of a history for one target, and learns from the reply who wrote each turn."""

"""Chooses the model that a request goes to, and adapts the request to it. No I/O."""

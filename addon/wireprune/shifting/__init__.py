"""Chooses the model that a request goes to, and fits the request to it."""

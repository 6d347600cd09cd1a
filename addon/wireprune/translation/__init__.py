"""Requests and replies from one dialect to another, through one neutral form."""

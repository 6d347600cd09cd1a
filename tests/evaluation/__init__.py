"""Tests of `wireprune eval`."""

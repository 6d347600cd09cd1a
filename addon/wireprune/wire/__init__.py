"""Bytes to entries and back, in each dialect. No I/O."""

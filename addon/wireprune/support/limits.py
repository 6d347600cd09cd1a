"""Bounds on what is read. Each is above what providers accept; past one, traffic goes on untouched."""

MAX_BYTES = 128 * 2**20  # of a request or a reply, after decompression
MAX_DEPTH = 400  # of JSON nesting in one history entry
MAX_VALUES = 4_000_000  # parsed, a tiny JSON value takes up to 30 times its size

"""A bundled conversation, played through the real addon."""

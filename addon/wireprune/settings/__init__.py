"""Every setting, and the ways to give one."""

from wireprune.settings.schema import Settings

__all__ = ["Settings"]

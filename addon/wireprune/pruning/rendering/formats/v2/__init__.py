"""Narration 2, in the styles `inline` and `record`, and the calls that `native` keeps.

FROZEN once released, as every module here: see version 1.
"""

from wireprune.pruning.rendering.formats.v2.narrator import NarratorV2
from wireprune.pruning.rendering.formats.v2.native import RepairerV2

__all__ = ["NarratorV2", "RepairerV2"]

"""wireprune under test: its hooks in this process (`Wire`), or a real proxy process (`mitmdump`, `wireprune_serve`)."""

from tests.rig.clients import Client
from tests.rig.processes import ROOT, SCRIPTS, bare_environment, mitmdump, mitmdump_replay, wireprune, wireprune_serve
from tests.rig.wire import Wire

__all__ = [
    "ROOT",
    "SCRIPTS",
    "Client",
    "Wire",
    "bare_environment",
    "mitmdump",
    "mitmdump_replay",
    "wireprune",
    "wireprune_serve",
]

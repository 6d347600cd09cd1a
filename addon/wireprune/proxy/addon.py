"""The addon: options in, an engine out. Its flow hooks are the relays'."""

import gc
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, get_args, get_origin

from mitmproxy import contentviews, ctx, exceptions
from mitmproxy.addonmanager import Loader
from mitmproxy.options import Options
from mitmproxy.proxy.layers import http, websocket

from wireprune.proxy.chunks import JoinedChunks
from wireprune.proxy.contentview import NarrationView
from wireprune.proxy.fetches import FetchRelay
from wireprune.proxy.frames import FrameRelay
from wireprune.proxy.outbound import check_listeners
from wireprune.proxy.relay import HttpRelay
from wireprune.proxy.reloading import ConfigWatcher
from wireprune.proxy.runtime import Runtime
from wireprune.proxy.stream import CallStream
from wireprune.proxy.upgrades import UpgradeWatch
from wireprune.proxy.websocket import CallSocketLayer, WholeCharacters
from wireprune.settings import Settings
from wireprune.settings.loading import FALLBACK, PREFIX, Assignments
from wireprune.support.errors import UserError
from wireprune.support.limits import MAX_BYTES
from wireprune.support.notices import logger

_LISTENING = ("mode", "listen_host", "server")
_OPTIONS = {
    "tcp_timeout": 24 * 3600,  # mitmproxy's own ten minutes would cut off a model that thinks in silence
    "stream_large_bodies": str(MAX_BYTES),
    "connection_strategy": "lazy",  # or a host that is down would fail the CONNECT, before any request exists
}


class Wireprune:
    name = "wireprune"

    def __init__(self) -> None:
        self.runtime = Runtime()
        self.addons = live_hooks(self.runtime)
        self._given: set[str] = set()
        self._flags = Assignments("", {}, [])
        self._watcher: ConfigWatcher | None = None
        self._is_running = False

    def load(self, loader: Loader) -> None:
        # mitmproxy can't tell an option that was set to its default from one that wasn't set.
        self._given = {name for name in ctx.options.deferred if name.startswith(PREFIX)}
        loader.add_option(f"{PREFIX}config", str, "", "A JSON file of settings. Default: in your config folder.")
        loader.add_option(PREFIX + FALLBACK, Sequence[str], [], "Targets to fall back on, such as ollama/qwen3.")
        for name, field in Settings.model_fields.items():
            if name == "shift":
                loader.add_option(PREFIX + name, str, "", field.description or "")
                continue
            choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else None
            typespec: Any = str if choices else Sequence[str] if isinstance(field.default, list) else field.annotation
            loader.add_option(PREFIX + name, typespec, field.default, field.description or "", choices)
        contentviews.add(NarrationView)
        _set_options(ctx.options)  # clients may connect before the `running` hook
        try:
            ctx.options.process_deferred()  # left to mitmproxy, a failure here unloads the addon without a word
        except (exceptions.OptionsError, TypeError) as error:
            _stop_start_up(error)
            for name in self._given:
                ctx.options.deferred.pop(name, None)

    def configure(self, updated: set[str]) -> None:
        if any(name.startswith(PREFIX) or name in _LISTENING for name in updated):
            try:
                flags = self._read_flags()
                watcher = ConfigWatcher(flags.config_file, self.runtime)
                self.runtime.use(_checked_settings(flags))
            except UserError as error:
                if updated != ctx.options.keys():
                    raise exceptions.OptionsError(str(error)) from None
                _stop_start_up(error)
            else:
                self._stop_watching()
                self._flags, self._watcher = flags, watcher
                self._watch()

    def _read_flags(self) -> Assignments:
        if unknown := sorted(name for name in self._given if name not in ctx.options):
            raise UserError(f"{unknown[0]}: no such option")
        names = (PREFIX + name for name in ("config", FALLBACK, *Settings.model_fields))
        self._given |= set(filter(ctx.options.has_changed, names))
        overrides = {name.removeprefix(PREFIX): getattr(ctx.options, name) for name in self._given}
        return Assignments(overrides.pop("config", ""), overrides, [])

    def _watch(self) -> None:
        if self._watcher and self._is_running:
            self._watcher.start(partial(_checked_settings, self._flags))

    def _stop_watching(self) -> None:
        if self._watcher:
            self._watcher.stop()

    def running(self) -> None:
        tune_mitmproxy(self.runtime, ctx.options)
        self._is_running = True
        self._watch()

    def done(self) -> None:
        self._stop_watching()
        self.runtime.close()


def _checked_settings(flags: Assignments) -> Settings:
    settings = flags.settings()
    check_listeners(settings, ctx.options.mode if ctx.options.server else (), ctx.options.listen_host)
    return settings


class Layers:
    """Has mitmproxy use wireprune's subclasses of its own, for as long as the addon is loaded."""

    _SUBCLASSES = ((http, CallStream), (http, JoinedChunks), (websocket, CallSocketLayer), (websocket, WholeCharacters))

    def load(self, loader: Loader) -> None:
        for module, subclass in self._SUBCLASSES:
            setattr(module, subclass.__mro__[1].__name__, subclass)

    def done(self) -> None:
        for module, subclass in self._SUBCLASSES:
            setattr(module, subclass.__mro__[1].__name__, subclass.__mro__[1])


def live_hooks(runtime: Runtime) -> list[object]:
    return [Layers(), UpgradeWatch(runtime), HttpRelay(runtime), FrameRelay(runtime), FetchRelay(runtime)]


def _stop_start_up(error: Exception) -> None:
    """mitmproxy exits after a logged error, and would bury a raised one in a traceback."""
    logger.error("wireprune: %s", error)


def _set_options(options: Options) -> None:
    for option, value in _OPTIONS.items():
        if option in options and not options.has_changed(option):
            options.update(**{option: value})


def tune_mitmproxy(runtime: Runtime, options: Options) -> None:
    """Fits wireprune and a running mitmproxy to each other. What the user set stays."""
    runtime.reverse = all(mode.startswith("reverse:") for mode in options.mode)
    _set_options(options)
    runtime.keep_catching_up()
    # Finished flows are cyclic garbage that holds whole bodies. Without the modules to scan, it goes soon and cheaply.
    gc.collect()
    gc.freeze()

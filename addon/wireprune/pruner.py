"""The product behind one call: a request in, the request to send out. It knows nothing of mitmproxy."""

import base64
from dataclasses import dataclass, replace

from wireprune import jsonio, places, prefix
from wireprune.errors import StateError, Unreadable
from wireprune.exchange import Exchange
from wireprune.notices import Notices, logger
from wireprune.providers import Router
from wireprune.rewrite import Incoming, Rewrite
from wireprune.settings import Settings
from wireprune.settled import Settled
from wireprune.state import State


@dataclass(slots=True)
class Prepared:
    rewrite: Rewrite
    body: bytes | None  # None: send the original bytes
    exchange: Exchange | None  # None for a token count, which changes no state

    def comment(self) -> str:
        rewrite, move = self.rewrite, self.exchange.move if self.exchange else None
        sizes = f"{len(rewrite.incoming.raw):,} to {len(rewrite.sent):,} bytes"
        return f"{rewrite.view.tally}; {sizes}" + (f"; {prefix.describe(move)}" if move else "")


class Pruner:
    def __init__(self, settings: Settings, *, in_memory: bool = False, shortcuts: bool = True) -> None:
        """Without shortcuts every history is read whole, as a report needs."""
        self.notices = Notices()
        self.state = State(None if in_memory else settings.state_folder, self.notices)
        self._shortcuts = shortcuts
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.settings, self.router = settings, Router(settings.hosts)
        self.state.settled = Settled()

    def prepare(self, incoming: Incoming, *, untouchable: bool = False) -> Prepared:
        """Raises Unreadable. An untouchable request keeps its bytes, and its reply is still recorded."""
        endpoint = incoming.route.endpoint
        if endpoint.counts_tokens and endpoint.dialect == "converse" and b'"invokeModel"' in incoming.raw[:64]:
            return self._prepare_encoded_count(incoming)
        if not endpoint.counts_tokens:
            self.state.catch_up(self.settings.expire_days)
        settings = self.settings
        if untouchable or (settings.adopt and self.state.is_behind):
            settings = settings.model_copy(update={"mode": "off"} if untouchable else {"adopt": False})
        try:
            prepared = self._prepare(incoming, settings, self._shortcuts and not untouchable)
        except Unreadable:
            raise
        except StateError as error:
            self.state.fall_back(error)
            prepared = self._prepare(incoming, settings, False)
        except Exception as error:
            # Mode `off` runs little of the rewrite, yet records the reply and can cure misfit thinking.
            self.notices.warn(f"a request went on unpruned after an internal {type(error).__name__}", error=error)
            prepared = self._prepare(incoming, settings.model_copy(update={"mode": "off"}), False, pins=False)
        self._announce(prepared)
        return prepared

    def _prepare(self, incoming: Incoming, settings: Settings, shortcuts: bool, *, pins: bool = True) -> Prepared:
        with self.state.map.database.snapshot():
            rewrite = Rewrite(incoming, settings, self.state.map, self.state.settled if shortcuts else None)
            body = rewrite.sent if rewrite.changed else None
            if incoming.route.endpoint.counts_tokens:
                return Prepared(rewrite, body, None)
            exchange = Exchange(rewrite, self.state, pins=pins, settles=shortcuts)
        for path, text in rewrite.view.recalled.items():
            try:
                if not path.exists():
                    places.write_private(path, text.encode(errors="replace"))
            except OSError as error:
                self.notices.warn(f"can't save trimmed results in {path.parent}: {error.strerror}")
        return Prepared(rewrite, body, exchange)

    def _prepare_encoded_count(self, incoming: Incoming) -> Prepared:
        """Bedrock counts an InvokeModel request from its whole body in base64."""
        try:
            outer = jsonio.loads(incoming.raw)
            holder = outer["input"]["invokeModel"]
            inner = base64.b64decode(holder["body"])
        except (ValueError, LookupError, TypeError):
            raise Unreadable("it holds no InvokeModel body") from None
        endpoint = replace(incoming.route.endpoint, dialect="anthropic", only_with="anthropic_version")
        prepared = self.prepare(Incoming(replace(incoming.route, endpoint=endpoint), incoming.headers, inner))
        if prepared.body:
            holder["body"] = base64.b64encode(prepared.body).decode()
            prepared.body = jsonio.dumps(outer)
        return prepared

    def _announce(self, prepared: Prepared) -> None:
        model = prepared.rewrite.target.model
        for notice in prepared.rewrite.view.notices:
            self.notices.warn(f"{model}: {notice}")
        if prepared.exchange and prepared.exchange.move:
            logger.info("wireprune: %s: %s, so its cache will miss", model, prefix.describe(prepared.exchange.move))
        if self.settings.debug and prepared.body:
            logger.info("wireprune: %s: %s", model, prepared.comment())

    def close(self) -> None:
        self.state.close()

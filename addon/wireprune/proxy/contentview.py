"""Shows a request's history in mitmproxy and mitmweb as text, with its narration readable."""

from mitmproxy import contentviews, http

from wireprune.catalog.routes import RouteTable
from wireprune.support.terminal import printable
from wireprune.wire import transcript
from wireprune.wire.dialects import DIALECTS


class NarrationView(contentviews.Contentview):
    name = "wireprune"

    def prettify(self, data: bytes, metadata: contentviews.Metadata) -> str:
        request = metadata.flow.request if isinstance(metadata.flow, http.HTTPFlow) else None
        route = request and RouteTable(()).route(request.host, request.port, request.path, any_host=True)
        if not route or not _is_from_agent(metadata):
            raise ValueError("this is not a model request")
        entries = transcript.of_body(DIALECTS[route.endpoint.dialect], data)
        if not entries:
            raise ValueError("this request has no history")
        return printable("\n\n".join(entries).replace("\r\n", "\n"))

    def render_priority(self, data: bytes, metadata: contentviews.Metadata) -> float:
        rewritten = metadata.flow and metadata.flow.comment.startswith("wireprune:")
        return 2 if rewritten and _is_from_agent(metadata) else -1


def _is_from_agent(metadata: contentviews.Metadata) -> bool:
    frame = metadata.websocket_message
    return frame.from_client if frame else isinstance(metadata.http_message, http.Request)

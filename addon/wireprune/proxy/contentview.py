"""Shows a request's history in mitmproxy and mitmweb as text, with its narration readable."""

from mitmproxy import contentviews, http

from wireprune import transcript
from wireprune.dialects import DIALECTS
from wireprune.providers import Router
from wireprune.proxy.shared import MARK


class NarrationView(contentviews.Contentview):
    name = "wireprune"

    def prettify(self, data: bytes, metadata: contentviews.Metadata) -> str:
        request = metadata.flow.request if isinstance(metadata.flow, http.HTTPFlow) else None
        route = request and Router(()).route(request.host, request.port, request.path, any_host=True)
        if not route:
            raise ValueError("this is not a model request")
        return "\n\n".join(transcript.of_body(DIALECTS[route.endpoint.dialect], data))

    def render_priority(self, data: bytes, metadata: contentviews.Metadata) -> float:
        flow, frame = metadata.flow, metadata.websocket_message
        from_agent = frame.from_client if frame else isinstance(metadata.http_message, http.Request)
        return 2 if from_agent and flow and flow.marked == MARK and flow.comment.startswith("wireprune") else -1

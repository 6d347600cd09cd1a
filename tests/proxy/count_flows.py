"""An addon that counts the earlier flows that are still in memory, with Python's collector off between requests."""

import gc
import weakref

_finished = weakref.WeakSet()


def responseheaders(flow):
    flow.response.headers["x-earlier-flows"] = str(len(_finished))


def response(flow):
    gc.collect()  # mitmproxy's type checks leave tracebacks that hold the flow, and these go in any young pass
    gc.disable()
    _finished.add(flow)

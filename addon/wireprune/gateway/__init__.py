"""Carries one request through its attempts. It knows nothing of mitmproxy."""

"""mitmproxy's hooks."""
